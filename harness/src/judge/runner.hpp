// Runs cases on one target, in workers that it keeps from case to case.
#pragma once

#include "judge/numeric.hpp"

namespace twinstep {

struct RunnerOptions {
  protocol::DeviceSettings device;  ///< Never `automatic`.
  WorkerOptions worker;
  std::vector<KnownFinding> known;
  /// If set, its outputs take the place of the reference's, and must be matched bit for bit.
  std::optional<LocatedTarget> against;
  CallObserver observer;
  DeviceFacts facts;
  /// If set, calls are measured, and neither traced nor repeated.
  std::function<void(const PlannedCall&, const protocol::Measurement&)> on_measurement;
  bool wants_feedback = false;
};

class CaseRunner {
 public:
  CaseRunner(LocatedTarget target, RunnerOptions options);
  CaseRunner(const CaseRunner&) = delete;
  CaseRunner& operator=(const CaseRunner&) = delete;

  const LocatedTarget& target() const { return target_; }
  const RunnerOptions& options() const { return options_; }

  /// `suspects` are outputs that other cases have proven wrong. They are cheaper to fail again.
  Judgement run(const Case& subject, const std::vector<std::string>& suspects = {});

  /// Whether this case would be the first of its process.
  bool is_fresh_for(const Case& subject) const;
  /// The next case gets a fresh process.
  void replace_workers() { processes_.clear(); }
  void set_timeout(double seconds);
  /// All later cases run with this fault planted, in processes that have had no other.
  void plant(const Mutant& mutant) {
    mutant_ = mutant;
    replace_workers();
  }

 private:
  enum class Side { own, rival };
  using Key = std::pair<Side, std::int32_t>;
  /// A GPU's SMs never change under a process, and code may rely on that. So each count has its
  /// own.
  Key key_of(Side side, const Case& subject) const;
  Process& process_for(Side side, const Case& subject);

  void run_unjudged(const Case& subject, Process& process) const;
  void check_against_reference(const Case& subject, const Plan& plan,
                               const std::vector<std::string>& suspects, Judgement& judgement);
  void check_against_rival(const Case& given, Judgement& judgement);

  LocatedTarget target_;
  RunnerOptions options_;
  Kernels kernels_;
  ModelBuilder build_;
  std::optional<Mutant> mutant_;
  std::map<Key, Process> processes_;
};

}  // namespace twinstep
