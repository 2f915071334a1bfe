// Notes what one launch does, for `Coverage`.
#pragma once

#include "code/module.hpp"
#include "emulator/coverage.hpp"
#include "machine/warp.hpp"

#include <unordered_set>

namespace twinstep::emulator {

struct Recording {
  std::unordered_set<std::uint32_t> features;
  Coverage coverage;
};

/// Of a stretch of a kernel's code that has run.
std::uint32_t reach_feature(const Kernel& kernel, const Stretch& stretch);

class Recorder {
 public:
  Recorder(Kernel& kernel, Recording& recording);

  /// Before a step runs that is `watched`, or that is in the prologue.
  void note(const Warp& warp, const Step& step);
  void finish();

 private:
  struct Site {
    std::uint16_t events = 0;
    bool has_operands = false;
    std::pair<double, double> operands;
  };

  template <class Value>
  static void compare(const Warp& warp, const Step& step, Site& site);

  Kernel& kernel_;
  Program& program_;
  Recording& recording_;
  std::vector<Site> sites_;  ///< The steps', and then the prologue's.
};

}  // namespace twinstep::emulator
