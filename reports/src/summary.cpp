#include <reports/summary.hpp>

#include <core/text.hpp>

#include <algorithm>

namespace twinstep {

void count_case(TargetSummary& target, const Judgement& judgement) {
  ++target.cases;
  switch (judgement.verdict) {
    case Verdict::pass:
      ++target.passed;
      target.error_share = std::max(target.error_share, judgement.error_share);
      return;
    case Verdict::fail: ++target.failed; return;
    case Verdict::inconclusive: ++target.inconclusive; break;
    case Verdict::skipped: ++target.skipped; break;
    case Verdict::error: ++target.errors; break;
  }
  ++target.reasons[text("{}: {}", spell(judgement.verdict), judgement.reason)];
}

bool checked_too_little(const TargetSummary& target) {
  return target.cases == 0 || 2 * (target.inconclusive + target.skipped) > target.cases;
}

ExitCode exit_code(const RunSummary& summary) {
  const auto any_target = [&](auto holds) {
    return std::any_of(summary.targets.begin(), summary.targets.end(), holds);
  };
  if (summary.interrupted) return ExitCode::interrupted;
  if (!summary.findings.empty()) return ExitCode::findings;
  if (any_target([](const TargetSummary& target) { return target.errors > 0; }))
    return ExitCode::broken;
  if (summary.targets.empty() || any_target(checked_too_little))
    return ExitCode::too_little_checked;
  return ExitCode::clean;
}

}  // namespace twinstep
