// What a run found, in the form that every report is made from.
#pragma once

#include <core/case.hpp>
#include <core/contract.hpp>
#include <core/cost.hpp>
#include <core/verdict.hpp>

namespace twinstep {

/// How well a run tested one output.
struct OutputSummary {
  std::int64_t judged = 0;
  std::int64_t inconclusive = 0;
  std::int64_t undefined = 0;  ///< Cases in which the reference gave no number for some element.
  /// By precision: the smallest relative error that several cases would each have failed.
  std::map<std::string, double> noticed;
  TWINSTEP_FIELDS(judged, inconclusive, undefined, noticed)

  /// By precision: those cases' own figures, in ascending order.
  std::map<std::string, std::vector<double>> sharpest;
};

struct TargetSummary {
  std::string name;
  std::int64_t cases = 0;
  std::int64_t passed = 0;
  std::int64_t failed = 0;
  std::int64_t inconclusive = 0;
  std::int64_t skipped = 0;
  std::int64_t errors = 0;
  double seconds = 0;
  /// Over the cases that passed: the largest error, as a share of what was allowed.
  double error_share = 0;
  /// Why cases neither passed nor failed, as "VERDICT: reason", and how often.
  std::map<std::string, std::int64_t> reasons;
  /// Why fewer cases ran than were asked for.
  std::string stopped;
  std::map<std::string, OutputSummary> outputs;
  /// Cases that were too large for the oracle, so that only slices of them were judged.
  std::int64_t sliced = 0;
  TWINSTEP_FIELDS(name, cases, passed, failed, inconclusive, skipped, errors, seconds, error_share,
                  reasons, stopped, outputs, sliced)
};

void count_case(TargetSummary& target, const Judgement& judgement);
/// Whether there was no case, or most were inconclusive or skipped.
bool checked_too_little(const TargetSummary& target);

struct Finding {
  std::string target;
  Failure failure;
  Choices choices;
  /// The sizes of the case as it was found, if it was shrunk.
  Choices original;
  std::int64_t count = 1;
  /// False if the case passed when it was run again in a fresh process.
  bool recurs = true;
  std::string reproducer;
  std::string replay_command;
  /// The choices of the cases that must run before it in the same process.
  std::vector<Choices> earlier{};
  /// The other ways in which later cases showed it, as "KIND: title".
  std::vector<std::string> also_seen_as{};
};

Finding finding_of(std::string target, const Case& subject, Failure failure);
/// That of its failure, after the kernel at fault if that is not the target itself.
std::string title_of(const Finding& finding);
/// Counts one more case that a finding explains.
void count_repeat(Finding& finding, const Failure& failure);

/// A line of the file of known findings, and how often it applied.
struct KnownFinding {
  FindingKind kind = FindingKind::race;
  std::string kernel;
  std::string reason;
  std::int64_t count = 0;
  TWINSTEP_FIELDS(kind, kernel, reason, count)
};

struct OutputAnswer {
  CallKind call = CallKind::forward_backward;
  std::string name;
  Equivalence answer = Equivalence::unknown;
  TWINSTEP_FIELDS(call, name, answer)
};

/// How the graph of a composed target compares with its reference's, and what that rests on.
struct Verification {
  std::string target;
  Equivalence answer = Equivalence::unknown;  ///< The worst of its outputs'.
  std::vector<OutputAnswer> outputs;
  std::vector<std::string> sizes;
  std::vector<std::string> rounded_constants;
  std::vector<std::string> kernels;  ///< Each is taken to compute its reference.
  std::vector<std::string> one_way;
  std::vector<std::string> other_choices;
  TWINSTEP_FIELDS(target, answer, outputs, sizes, rounded_constants, kernels, one_way,
                  other_choices)
};

/// It has times from a GPU, or counts from the emulator.
struct Benchmark {
  std::string target;
  Choices choices;
  DType dtype = f32;
  std::map<std::string, double> milliseconds;  ///< By call: the median.
  std::vector<KernelCost> kernels;
  KernelCost total;
  TWINSTEP_FIELDS(target, dtype, milliseconds, kernels, total)
};

struct RunSummary {
  std::uint64_t seed = 0;
  std::string device;       ///< "gpu" or "emulator".
  std::string device_name;  ///< The GPU, or the one that is emulated.
  double seconds = 0;
  bool interrupted = false;
  std::vector<TargetSummary> targets;
  std::vector<Finding> findings;
  std::vector<KnownFinding> known;
  std::vector<Verification> verifications;
  /// Whether the verifications are the result, and no cases were run beside them.
  bool needs_answers = false;
  std::vector<Benchmark> benchmarks;
  std::string imported;  ///< The file that `import` stored.
};

enum class ExitCode {
  clean = 0,
  findings = 1,
  bad_usage = 2,
  broken = 3,
  too_little_checked = 4,
  interrupted = 130,
};

ExitCode exit_code(const RunSummary& summary);

/// One entry of `twinstep list`.
struct Listing {
  std::string name;
  std::string reference;
  std::string module;
  std::string location;
  Choices domain;
  Contract contract;
};

}  // namespace twinstep
