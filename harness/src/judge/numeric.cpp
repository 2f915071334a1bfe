#include "judge/numeric.hpp"

#include <core/text.hpp>
#include <oracles/chance.hpp>
#include <oracles/evaluate.hpp>

#include "judge/bitwise.hpp"

#include <algorithm>
#include <cmath>

namespace twinstep {
namespace {

bool has_overflowed(const Model& model, const Arrays& state) {
  return std::any_of(model.ports.begin(), model.ports.end(), [&](const Port& port) {
    if (!is_parameter_gradient(model, port)) return false;
    const std::vector<double> values = to_doubles(state.at(port.name));
    return std::any_of(values.begin(), values.end(),
                       [](double value) { return !std::isfinite(value); });
  });
}

bool has_tanh(const Graph& graph) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(), [](const Node& node) {
    return node.op->name.ends_with("tanh") || node.op->name == "sigmoid" || node.op->name == "silu";
  });
}

}  // namespace

bool NumericJudge::judge(std::size_t index, Arrays& state, const Arrays& outputs,
                         const CallObserver& observer) {
  const PlannedCall& call = plan_.calls[index];
  const Model& model = *call.model;
  for (const Port& port : model.ports) {
    if (port.role != Role::dropout_mask || !outputs.contains(port.name)) continue;
    state[port.name] = outputs.at(port.name);
    if (!observer && !judge_mask(index, port, state)) return false;
  }
  StageOptions stage = plan_.stage;
  stage.overflowed =
      model.loss_scale && call.kind == CallKind::update && has_overflowed(model, state);
  if (observer) {
    observer(make_stage(model, call.kind, stage), state, outputs);
    return true;
  }

  if (stage.overflowed && !expect_unchanged(session_, model, state, outputs, judgement_))
    return false;

  EnvelopeOptions options = options_;
  // What micro-batches add up to is stored after each of them.
  for (const std::string& name : call.requests.front().scratch) {
    if (call.requests.size() > 1 && outputs.contains(name) &&
        element_size(outputs.at(name).dtype) == 2)
      options.arithmetic.sums_in_storage.push_back(name);
  }
  StageVerdict verdict = judge_call(model, call.kind, stage, state, outputs, options);
  judged_ = judged_ || stage.overflowed || !verdict.outputs.empty();
  for (const std::string& name : verdict.undefined) judgement_.outputs[name].undefined = true;
  for (const OutputVerdict& output : verdict.outputs) {
    if (output.verdict == Verdict::fail) continue;
    session_.worsen(output.verdict, output.reason);
    if (output.verdict == Verdict::skipped) continue;
    judgement_.error_share = std::max(judgement_.error_share, output.error_share);
    Scrutiny& scrutiny = judgement_.outputs[output.name];
    scrutiny.inconclusive = scrutiny.inconclusive || output.verdict == Verdict::inconclusive;
    if (output.noticed) scrutiny.noticed = std::min(*output.noticed, scrutiny.noticed.value_or(1));
  }
  if (verdict.fails()) report(call, stage, state, outputs, std::move(verdict));
  // The state after an overflow is no basis for the next call.
  return judgement_.verdict < Verdict::skipped;
}

bool NumericJudge::judge_mask(std::size_t index, const Port& port, const Arrays& state) {
  const Array& mask = state.at(port.name);
  const Model& model = *plan_.calls[index].model;
  const double rate =
      to_doubles(evaluate(make_probe(model, port.rate.value()), state).at("value")).front();
  std::optional<Objection> objection;
  for (std::int64_t i = 0; i < element_count(mask.shape) && !objection; ++i) {
    if (is_poison(mask, i))
      objection = {"is not all written", text("{}{} was never written. Write 1 where an element is "
                                              "kept, and 0 where it is dropped.",
                                              port.name, describe(coordinates(mask.shape, i)))};
  }
  if (!objection) objection = check_mask(mask, rate);
  for (auto earlier = masks_.rbegin(); earlier != masks_.rend() && !objection; ++earlier)
    objection = check_independence(mask, earlier->second, earlier->first);
  masks_.emplace_back(text("{} of call {}", port.name, index + 1), mask);
  if (!objection) return true;

  Failure failure;
  failure.title = text("{} {}", port.name, objection->title);
  failure.detail = objection->detail;
  failure.wrong_tensors = {port.name};
  if (!session_.fail(std::move(failure))) return true;
  judgement_.evidence.actual[port.name] = mask;
  return false;
}

void NumericJudge::report(const PlannedCall& call, const StageOptions& stage, const Arrays& state,
                          const Arrays& outputs, StageVerdict verdict) {
  Failure mismatch;
  for (OutputVerdict& output : verdict.outputs) {
    if (output.verdict != Verdict::fail) continue;
    if (!mismatch.difference) mismatch.difference = std::move(output.difference);
    mismatch.wrong_tensors.push_back(output.name);
  }
  const Difference& difference = mismatch.difference.value();
  mismatch.title =
      difference.tensor + (difference.unwritten                ? " is not all written"
                           : !std::isfinite(difference.actual) ? " is not finite"
                                                               : " differs from the reference");
  if (difference.unwritten || std::isnan(difference.actual))
    session_.add_accumulation_hint(mismatch, difference.tensor);
  session_.trace_writer(mismatch);

  // Only a case that is judged in full can become a report.
  if (options_.suspects.empty() && !options_.arithmetic.fast_math && has_tanh(call.model->graph)) {
    EnvelopeOptions looser = options_;
    looser.arithmetic.fast_math = true;
    const StageVerdict again = judge_call(*call.model, call.kind, stage, state, outputs, looser);
    // Shrinking leaves many failures near the limit, where any looser envelope would excuse them.
    const auto passes_well = [](const OutputVerdict& output) {
      return output.verdict != Verdict::fail && output.error_share < 0.6;
    };
    if (std::all_of(again.outputs.begin(), again.outputs.end(), passes_well)) {
      add_detail(
          mismatch,
          "If the target uses the hardware's approximate tanh, as --use_fast_math has it do,\n"
          "that would explain this. To allow it, declare .fast_math().");
    }
  }
  if (session_.fail(std::move(mismatch))) {
    judgement_.evidence = std::move(verdict.evidence);
  } else {
    session_.worsen(Verdict::inconclusive, "a known mismatch hides any other");
  }
}

}  // namespace twinstep
