#include "judge/runner.hpp"

#include <core/errors.hpp>
#include <core/text.hpp>
#include <oracles/envelope.hpp>

#include "judge/known.hpp"

#include <algorithm>
#include <cmath>

namespace twinstep {

using protocol::CallResult;

namespace {

bool fails(const StageVerdict& stage) {
  return std::any_of(stage.outputs.begin(), stage.outputs.end(),
                     [](const OutputVerdict& output) { return output.verdict == Verdict::fail; });
}

void add_detail(Failure& failure, std::string_view lines) {
  failure.detail.append(failure.detail.empty() ? "" : "\n").append(lines);
}

}  // namespace

/// One case, from set-up to tear-down.
class CaseRunner::Attempt {
 public:
  Attempt(CaseRunner& runner, Worker& worker, const Case& subject,
          const std::vector<std::string>& suspects)
      : target_(runner.target_),
        known_(runner.options_.known),
        worker_(worker),
        subject_(subject),
        plan_(make_plan(subject, target_.contract)),
        envelope_{subject.dtype, suspects, target_.contract.fast_math} {}

  Judgement run() {
    if (plan_.calls.empty())
      return {Verdict::skipped, "the target offers none of the case's calls", {}, {}, {}, 0};
    worker_.take_printed();
    try {
      const auto set_up = worker_.ask<CallResult>(
          protocol::SetUp{target_.name, plan_.instance, plan_.calls[0].scalars, subject_.seeds});
      bool going = accept(set_up);
      for (std::size_t index = 0; going && index < plan_.calls.size(); ++index)
        going = run_call(index);
      call_.reset();
      moment_ = "tear_down";
      if (!broken_ && !set_up.declined) accept(worker_.ask<CallResult>(protocol::TearDown{}));
    } catch (WorkerLost& lost) {
      lost_ = true;
      // After a reported fault, code that checks its errors exits. The fault is the finding.
      const bool explained =
          !lost.observed.faults.empty() &&
          find_known(known_, lost.observed.faults[0], target_.name) == std::nullopt;
      if (explained) lost.observed.faults[0].printed = lost.failure.printed;
      if (lost.observed.unsupported.empty())
        lost.observed.faults.push_back(std::move(lost.failure));
      accept({std::move(lost.observed), {}, true, {}});
    }
    if (judgement_.verdict == Verdict::pass && outputs_judged_ == 0) {
      worsen(Verdict::skipped, "the reference gives no number for any output");
    }
    return std::move(judgement_);
  }

  bool broke_worker() const { return broken_; }

 private:
  void worsen(Verdict verdict, const std::string& reason) {
    if (verdict <= judgement_.verdict) return;
    judgement_.verdict = verdict;
    judgement_.reason = reason;
  }

  /// Returns false if the failure is a known one.
  bool fail(Failure failure) {
    if (find_known(known_, failure, target_.name)) {
      judgement_.known.push_back(std::move(failure));
      return false;
    }
    if (judgement_.failure) return true;
    failure.call = call_;
    failure.moment = moment_;
    if (failure.printed.empty()) failure.printed = worker_.take_printed();
    const bool needs_launch = failure.kind == FindingKind::launch ||
                              failure.kind == FindingKind::crash ||
                              failure.kind == FindingKind::hang || failure.kernel.empty();
    if (needs_launch && failure.kind != FindingKind::mismatch)
      failure.last_launch = worker_.last_launch();
    worsen(Verdict::fail, {});
    judgement_.failure = std::move(failure);
    return true;
  }

  /// Takes in what a call observed. Returns whether its outputs can be judged.
  bool accept(const CallResult& result) {
    const protocol::Observations& observed = result.observed;
    broken_ = broken_ || result.broken;
    if (!observed.bad_module.empty())
      throw UsageError(text("{}: {}", target_.module, observed.bad_module));
    // Once work was dropped, later faults may be only its consequences.
    if (!observed.unsupported.empty()) {
      worsen(Verdict::error, observed.unsupported);
      broken_ = true;
      return false;
    }
    for (Failure fault : observed.faults) {
      if (fault.kind == FindingKind::launch && !lost_) worker_.trace_refused_launch(fault);
      if (fault.kind == FindingKind::uninitialized)
        add_accumulation_hint(fault, fault.title + fault.detail);
      fail(std::move(fault));
    }
    if (result.declined) worsen(Verdict::skipped, "declined: " + *result.declined);
    if (result.broken) worsen(Verdict::skipped, "a known finding stopped the call");
    return !judgement_.failure && !result.declined && !result.broken;
  }

  void add_accumulation_hint(Failure& failure, std::string_view about) const {
    if (target_.contract.accumulates_gradients || call_ != CallKind::forward_backward) return;
    if (about.find(".grad") == std::string_view::npos) return;
    add_detail(
        failure,
        "Gradients start poisoned. If the target adds to them, declare .accumulates_gradients().");
  }

  bool run_call(std::size_t index) {
    protocol::RunCall& call = plan_.calls[index];
    call_ = call.kind;
    moment_ = plan_.calls.size() == 1
                  ? std::string(spell(call.kind))
                  : text("{}, call {} of {}", spell(call.kind), index + 1, plan_.calls.size());
    auto result = worker_.ask<CallResult>(call);
    if (!accept(result)) return false;

    for (auto& [name, values] : call.writes) state_[name] = std::move(values);
    for (const auto& [name, value] : call.scalars) state_[name] = make_array(f32, {}, {&value, 1});
    StageVerdict stage = judge_stage(make_stage(subject_.model, call.kind, plan_.stage), state_,
                                     result.outputs, envelope_);
    const bool fast_math_passes = fails(stage) && passes_with_fast_math(call.kind, result.outputs);
    for (auto& [name, values] : result.outputs) state_[name] = std::move(values);

    Failure mismatch;
    for (const OutputVerdict& output : stage.outputs) {
      ++outputs_judged_;
      if (output.verdict != Verdict::fail) {
        worsen(output.verdict, output.reason);
        judgement_.error_share = std::max(judgement_.error_share, output.error_share);
        continue;
      }
      if (!mismatch.difference) mismatch.difference = output.difference;
      mismatch.wrong_tensors.push_back(output.name);
    }
    // The state after an overflow is no basis for the next call.
    if (!mismatch.difference) return judgement_.verdict != Verdict::skipped;
    explain(mismatch, *mismatch.difference);
    if (fast_math_passes) {
      add_detail(
          mismatch,
          "The hardware's approximate tanh, which --use_fast_math brings in, would explain this.\n"
          "If the target uses it on purpose, declare .fast_math().");
    }
    if (!fail(std::move(mismatch))) {
      worsen(Verdict::inconclusive, "a known mismatch hides any other");
      return true;
    }
    judgement_.evidence = std::move(stage.evidence);
    return false;
  }

  bool passes_with_fast_math(CallKind kind, const Arrays& outputs) const {
    const auto& nodes = subject_.model.graph.nodes;
    const bool has_tanh = std::any_of(nodes.begin(), nodes.end(), [](const Node& node) {
      return node.op->name.ends_with("tanh") || node.op->name == "sigmoid" ||
             node.op->name == "silu";
    });
    if (!has_tanh || envelope_.fast_math) return false;
    EnvelopeOptions looser = envelope_;
    looser.fast_math = true;
    return !fails(
        judge_stage(make_stage(subject_.model, kind, plan_.stage), state_, outputs, looser));
  }

  void explain(Failure& mismatch, const Difference& difference) {
    const std::string& tensor = difference.tensor;
    mismatch.title = difference.unwritten ? text("{} is not all written", tensor)
                     : !std::isfinite(difference.actual)
                         ? text("{} is not finite", tensor)
                         : text("{} differs from the reference", tensor);
    if (difference.unwritten || std::isnan(difference.actual))
      add_accumulation_hint(mismatch, tensor);
    if (difference.unwritten) return;
    const auto writer =
        worker_.ask<protocol::LastWriter>(protocol::FindWriter{tensor, difference.index});
    if (writer.kernel.empty()) return;
    mismatch.kernel = writer.kernel;
    mismatch.detail = writer.description + (mismatch.detail.empty() ? "" : "\n" + mismatch.detail);
    if (!writer.location.empty()) mismatch.locations.push_back(writer.location);
  }

  const LocatedTarget& target_;
  const std::vector<KnownFinding>& known_;
  Worker& worker_;
  const Case& subject_;
  Plan plan_;
  EnvelopeOptions envelope_;
  /// The latest values of every tensor, as the target has them.
  Arrays state_;
  std::optional<CallKind> call_;
  std::string moment_ = "set_up";
  Judgement judgement_;
  int outputs_judged_ = 0;
  bool broken_ = false;
  bool lost_ = false;
};

Judgement CaseRunner::run(const Case& subject, const std::vector<std::string>& suspects) {
  try {
    if (!worker_) {
      worker_.emplace(options_.worker);
      const bool debugged = !options_.worker.under.empty();
      worker_->ask_trusted<abi::Catalog>(protocol::Load{target_.module, options_.device, debugged},
                                         text("the worker for {}", target_.module));
    }
    Attempt attempt(*this, *worker_, subject, suspects);
    Judgement judgement = attempt.run();
    if (attempt.broke_worker()) worker_.reset();
    return judgement;
  } catch (const UsageError&) {
    worker_.reset();
    throw;
  } catch (const std::exception& error) {
    worker_.reset();
    return {Verdict::error, error.what(), {}, {}, {}, 0};
  }
}

void CaseRunner::set_timeout(double seconds) {
  options_.worker.timeout = seconds;
  if (worker_) worker_->set_timeout(seconds);
}

}  // namespace twinstep
