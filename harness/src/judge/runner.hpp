// Runs cases on one target, and judges each call from the target's own state before it.
#pragma once

#include <reports/summary.hpp>

#include "judge/plan.hpp"
#include "judge/worker.hpp"

namespace twinstep {

/// A target, and where its code and its reference's are.
struct LocatedTarget : abi::TargetEntry {
  std::string module;
  std::string reference_module;
};

struct RunnerOptions {
  protocol::DeviceSettings device;  ///< Never `automatic`.
  WorkerOptions worker;
  std::vector<KnownFinding> known;
};

class CaseRunner {
 public:
  CaseRunner(LocatedTarget target, RunnerOptions options)
      : target_(std::move(target)), options_(std::move(options)) {}

  /// `suspects` are outputs that other cases have proven wrong. They are cheaper to fail again.
  Judgement run(const Case& subject, const std::vector<std::string>& suspects = {});

  /// The next case gets a fresh process.
  void replace_worker() { worker_.reset(); }
  void set_timeout(double seconds);

 private:
  class Attempt;

  LocatedTarget target_;
  RunnerOptions options_;
  std::optional<Worker> worker_;
};

}  // namespace twinstep
