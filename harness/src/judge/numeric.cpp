#include "judge/numeric.hpp"

#include <core/errors.hpp>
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

/// Makes each intermediate an output of the stage, and an input of what follows it.
void add_cuts(const Model& model, const std::vector<Intermediate>& intermediates,
              StageOptions& stage, Arrays& inputs, Arrays& outputs) {
  for (const Intermediate& handed : intermediates) {
    if (find_port(model, handed.name) != nullptr) continue;
    const Extents shape = extents_of(model.graph.nodes[find_cut(model.graph, handed.name)].shape);
    if (element_count(shape) != element_count(handed.values.shape)) {
      throw UsageError(text(
          "the intermediate '{}' is handed over with {}, but is {} in the reference", handed.name,
          counted(element_count(handed.values.shape), "element"), describe(shape)));
    }
    if (!outputs.contains(handed.name)) stage.cuts.push_back(handed.name);
    inputs[given_name(handed.name)] =
        outputs[handed.name] = {handed.values.dtype, shape, handed.values.bytes};
  }
}

/// An output is conclusive if its graph is the reference's, and each kernel on its path is
/// conclusive.
void apply_backing(const Backing& backing, CallKind kind, OutputVerdict& output) {
  if (output.verdict != Verdict::inconclusive ||
      !backing.target.verified.contains({kind, output.name}))
    return;
  const auto doubt = backing.doubts.find(output.name);
  if (doubt == backing.doubts.end()) output.verdict = Verdict::pass;
  output.reason = doubt == backing.doubts.end() ? "" : doubt->second;
}

}  // namespace

Failure describe_mismatch(StageVerdict& verdict) {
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
  return mismatch;
}

bool NumericJudge::judge(std::size_t index, Arrays& state, const Arrays& outputs,
                         const CallObserver& observer, const Backing& backing) {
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
  const std::vector<Intermediate>& intermediates = session_.insight().intermediates;
  Arrays cut_inputs = intermediates.empty() ? Arrays{} : state;
  Arrays cut_outputs = intermediates.empty() ? Arrays{} : outputs;
  add_cuts(model, intermediates, stage, cut_inputs, cut_outputs);
  const CallToJudge judged{model,
                           call.kind,
                           stage,
                           stage.cuts.empty() ? state : cut_inputs,
                           stage.cuts.empty() ? outputs : cut_outputs,
                           options,
                           build_};
  StageVerdict verdict = judge_within_reach(judged);
  judgement_.sliced = judgement_.sliced || is_too_large(model);
  judged_ = judged_ || stage.overflowed || !verdict.outputs.empty();
  for (const std::string& name : verdict.undefined) judgement_.outputs[name].undefined = true;
  for (OutputVerdict& output : verdict.outputs) {
    if (output.verdict == Verdict::fail) continue;
    apply_backing(backing, call.kind, output);
    session_.worsen(output.verdict, output.reason);
    if (output.verdict == Verdict::skipped) continue;
    judgement_.error_share = std::max(judgement_.error_share, output.error_share);
    Scrutiny& scrutiny = judgement_.outputs[output.name];
    scrutiny.inconclusive = scrutiny.inconclusive || output.verdict == Verdict::inconclusive;
    if (output.noticed) scrutiny.noticed = std::min(*output.noticed, scrutiny.noticed.value_or(1));
  }
  if (verdict.fails()) report(judged, std::move(verdict));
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

void NumericJudge::report(const CallToJudge& call, StageVerdict verdict) {
  Failure mismatch = describe_mismatch(verdict);
  const Difference& difference = mismatch.difference.value();
  if (difference.unwritten || std::isnan(difference.actual))
    session_.add_accumulation_hint(mismatch, difference.tensor);
  session_.trace_writer(mismatch);
  const std::vector<std::string>& cuts = call.stage.cuts;
  if (const auto first_wrong = std::find(cuts.begin(), cuts.end(), difference.tensor);
      first_wrong != cuts.begin())
    add_detail(mismatch, text("The intermediates up to {} are right.", first_wrong[-1]));

  // Only a case that is judged in full can become a report.
  if (options_.suspects.empty() && !options_.arithmetic.fast_math && has_tanh(call.model.graph)) {
    CallToJudge looser = call;
    looser.options.arithmetic.fast_math = true;
    const StageVerdict again = judge_within_reach(looser);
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
