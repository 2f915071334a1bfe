// libFuzzer, which chooses the entries to mutate and to cross. It writes no file, and takes no
// signal.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace twinstep {

/// To libFuzzer an input is an entry's key, padded to a length that grows with the entry's cost.
struct Input {
  std::uint64_t key = 0;
  int cost = 0;
};

class Explorer {
 public:
  virtual ~Explorer() = default;
  /// From one parent, or from two.
  virtual Input propose(std::uint64_t parent, std::optional<std::uint64_t> other,
                        std::uint64_t seed) = 0;
  /// Gives the features of the latest proposal.
  virtual std::vector<std::uint32_t> test() = 0;
};

/// It never returns, so `explorer` must end the process. Standard error is closed.
[[noreturn]] void run_engine(Explorer& explorer, std::uint64_t seed);

}  // namespace twinstep
