#include <reports/summary.hpp>

#include <core/text.hpp>

#include <algorithm>
#include <bit>

namespace twinstep {

namespace {

/// Each case's figure rests on a few noisy runs, so the very smallest is partly luck.
constexpr std::size_t cases_to_notice = 5;

/// From one past a power of two up to the next.
std::string range_of(std::int64_t size) {
  const std::uint64_t end = std::bit_ceil(static_cast<std::uint64_t>(size));
  return size <= 2 ? std::to_string(size) : text("{}-{}", end / 2 + 1, end);
}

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

void add_progress(TargetSummary& target, Milestone point) {
  constexpr std::size_t most_points = 200;
  std::vector<Milestone>& points = target.progress;
  if (!points.empty() && points.back().features == point.features &&
      points.back().lines == point.lines)
    return;
  std::size_t index = 0;
  if (points.size() == most_points)
    std::erase_if(points, [&](const Milestone&) { return index++ % 2 == 1; });
  points.push_back(point);
}

void count_case(TargetSummary& target, const Judgement& judgement) {
  ++target.cases;
  target.sliced += judgement.sliced ? 1 : 0;
  const bool passed = judgement.verdict == Verdict::pass,
             failed = judgement.verdict == Verdict::fail;
  const Tally one{passed ? 1 : 0, failed ? 1 : 0, passed || failed ? 0 : 1};
  for (const auto& [name, size] : judgement.dims) target.by_choice[name][range_of(size)] += one;
  if (!judgement.dims.empty())
    target.by_choice["dtype"][std::string(spell(judgement.dtype))] += one;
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
  if (any_target([](const TargetSummary& target) { return target.errors > 0; }) ||
      !summary.missing_shards.empty())
    return ExitCode::broken;
  if (summary.needs_answers) {
    const auto is_open = [](const Verification& each) {
      return each.answer == Equivalence::unknown;
    };
    return std::any_of(summary.verifications.begin(), summary.verifications.end(), is_open)
               ? ExitCode::too_little_checked
               : ExitCode::clean;
  }
  if (summary.targets.empty() || any_target(checked_too_little) ||
      (summary.mutation && summary.mutation->total == 0))
    return ExitCode::too_little_checked;
  return ExitCode::clean;
}

}  // namespace twinstep
