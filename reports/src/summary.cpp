#include <reports/summary.hpp>

#include <core/text.hpp>

#include <algorithm>

namespace twinstep {

namespace {

/// Each case's figure rests on a few noisy runs, so the very smallest is partly luck.
constexpr std::size_t cases_to_notice = 5;
constexpr std::size_t most_other_symptoms = 8;

void count_output(OutputSummary& output, const Scrutiny& scrutiny, DType dtype) {
  ++output.judged;
  output.inconclusive += scrutiny.inconclusive ? 1 : 0;
  output.undefined += scrutiny.undefined ? 1 : 0;
  if (!scrutiny.noticed) return;
  const std::string precision(spell(dtype));
  std::vector<double>& sharpest = output.sharpest[precision];
  sharpest.insert(std::upper_bound(sharpest.begin(), sharpest.end(), *scrutiny.noticed),
                  *scrutiny.noticed);
  sharpest.resize(std::min(sharpest.size(), cases_to_notice));
  output.noticed[precision] = sharpest.back();
}

}  // namespace

Finding finding_of(std::string target, const Case& subject, Failure failure) {
  Finding finding{std::move(target), std::move(failure), subject.choices, {}, 1, true, {}, {}};
  for (const Case& earlier : subject.earlier) finding.earlier.push_back(earlier.choices);
  return finding;
}

std::string title_of(const Finding& finding) {
  const Failure& failure = finding.failure;
  return failure.culprit.empty() || failure.culprit == finding.target
             ? failure.title
             : text("{}: {}", failure.culprit, failure.title);
}

void count_repeat(Finding& finding, const Failure& failure) {
  ++finding.count;
  std::vector<std::string>& others = finding.also_seen_as;
  if (same_finding(finding.failure, failure) || others.size() == most_other_symptoms) return;
  std::string line = text("{}: {}", spell(failure.kind), failure.title);
  if (!failure.locations.empty()) line += text(" ({})", file_name(failure.locations[0]));
  if (std::find(others.begin(), others.end(), line) == others.end())
    others.push_back(std::move(line));
}

void count_case(TargetSummary& target, const Judgement& judgement) {
  ++target.cases;
  target.sliced += judgement.sliced ? 1 : 0;
  for (const auto& [name, scrutiny] : judgement.outputs)
    count_output(target.outputs[name], scrutiny, judgement.dtype);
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
  if (summary.needs_answers) {
    const auto is_open = [](const Verification& each) {
      return each.answer == Equivalence::unknown;
    };
    return std::any_of(summary.verifications.begin(), summary.verifications.end(), is_open)
               ? ExitCode::too_little_checked
               : ExitCode::clean;
  }
  if (summary.targets.empty() || any_target(checked_too_little))
    return ExitCode::too_little_checked;
  return ExitCode::clean;
}

}  // namespace twinstep
