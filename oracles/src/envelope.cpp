#include <oracles/envelope.hpp>

#include <core/text.hpp>

#include "ensemble.hpp"
#include "spread.hpp"

#include <algorithm>
#include <cmath>

namespace twinstep {
namespace {

/// An output passes early if it is well inside the limits. Otherwise more members decide.
struct Round {
  int members;
  double passing_share;
};
constexpr Round rounds[] = {{8, 0.5}, {64, 0.75}, {256, 1}};

/// More members seldom bring an error back from this many times the limit.
constexpr double gross_share = 4;

struct Output {
  const std::string& name;
  const Array& stored;
  std::vector<double> actual;
  Spread spread;
  double share = 0;
  bool open = true;
};

std::int64_t flat_index(const Extents& shape, const Extents& index) {
  std::int64_t flat = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) flat = flat * shape[axis] + index[axis];
  return flat;
}

Difference explain(const Output& output) {
  Difference difference = output.spread.explain(output.actual);
  difference.tensor = output.name;
  difference.unwritten =
      is_poison(output.stored, flat_index(output.stored.shape, difference.index));
  return difference;
}

/// Returns false if a value left its format's range.
bool escalate(Ensemble& ensemble, std::vector<Output>& outputs, const EnvelopeOptions& options) {
  int members = 0;
  for (const Round& round : rounds) {
    for (; members < round.members && !ensemble.overflowed(); ++members) {
      const std::vector<Value> results = ensemble.member(members);
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        if (outputs[i].open) outputs[i].spread.add(members, results[i]);
      }
    }
    if (ensemble.overflowed()) return false;
    bool certain = false;
    for (Output& output : outputs) {
      if (!output.open) continue;
      output.spread.settle();
      output.share = output.spread.error_share(output.actual);
      output.open = output.share > round.passing_share;
      if (output.share > gross_share && !output.spread.is_too_wide()) {
        certain = certain ||
                  std::count(options.suspects.begin(), options.suspects.end(), output.name) > 0;
      }
    }
    if (certain) {
      for (Output& output : outputs) {
        if (output.share <= gross_share) output.share = std::min(output.share, 1.0);
      }
    }
    if (certain || std::none_of(outputs.begin(), outputs.end(), [](auto& o) { return o.open; }))
      break;
  }
  return true;
}

OutputVerdict decide(const Output& output) {
  OutputVerdict result{output.name, Verdict::pass, {}, output.share, {}};
  // Where the members spread as wide as the values, the step is chaotic, and they do not bound it.
  // Still, no rounding makes a NaN.
  if (output.spread.is_too_wide() && std::isfinite(output.share)) {
    result.verdict = Verdict::inconclusive;
    result.reason = text("rounding alone could change all of {}", output.name);
    result.error_share = 0;
  } else if (output.share > 1) {
    result.verdict = Verdict::fail;
    result.difference = explain(output);
  }
  return result;
}

}  // namespace

StageVerdict judge_stage(Stage stage, const Arrays& inputs, const Arrays& actual,
                         const EnvelopeOptions& options) {
  Ensemble ensemble(std::move(stage), options, inputs, actual);
  std::vector<Output> outputs;
  outputs.reserve(ensemble.outputs().size());
  for (const Binding& binding : ensemble.outputs()) {
    const Array& stored = actual.at(binding.name);
    outputs.push_back(
        {binding.name, stored, to_doubles(stored), Spread(ensemble.expected()[outputs.size()])});
  }

  StageVerdict verdict;
  if (!escalate(ensemble, outputs, options)) {
    const std::string reason =
        text("values near the top of {}'s range", spell(*ensemble.overflowed()));
    for (const Output& output : outputs) {
      verdict.outputs.push_back({output.name, Verdict::skipped, reason, 0, {}});
    }
    return verdict;
  }
  bool failed = false;
  for (const Output& output : outputs) {
    if (output.spread.is_undefined()) continue;
    verdict.outputs.push_back(decide(output));
    failed = failed || verdict.outputs.back().verdict == Verdict::fail;
  }
  for (std::size_t i = 0; failed && i < outputs.size(); ++i) {
    const Output& output = outputs[i];
    verdict.evidence.expected[output.name] = to_array(ensemble.expected()[i]);
    verdict.evidence.actual[output.name] = output.stored;
    verdict.evidence.envelope[output.name] =
        make_array(f64, output.stored.shape, output.spread.allowed());
  }
  return verdict;
}

}  // namespace twinstep
