#include "judge/minimize.hpp"

#include <generators/shrink.hpp>

#include "process/interrupt.hpp"

#include <algorithm>

namespace twinstep {
namespace {

/// Every candidate that hangs costs a whole timeout. So few are tried, with a short one, and the
/// result is confirmed with the user's own.
constexpr double short_timeout = 1;
constexpr int most_hangs = 8;

/// A race may need luck to show again.
constexpr int tries_to_recur = 3;

bool is_same_failure(const Failure& original, const Judgement& judgement) {
  if (!judgement.failure) return false;
  const Failure& failure = *judgement.failure;
  if (original.kind != FindingKind::mismatch) return same_finding(original, failure);
  return share_a_wrong_tensor(original, failure) && failure.call == original.call;
}

Minimized result_of(Case subject, Judgement judgement) {
  return {std::move(subject), std::move(judgement.failure.value()), std::move(judgement.evidence),
          true};
}

}  // namespace

Minimized minimize(CaseRunner& runner, const CaseGenerator* generator, Minimized found,
                   double timeout) {
  Failure original = found.failure;
  const bool hangs = original.kind == FindingKind::hang;
  std::vector<Case> smaller;
  try {
    bool recurs = hangs;
    for (int tried = 0; tried < tries_to_recur && !recurs; ++tried) {
      runner.replace_worker();
      Judgement again = runner.run(found.subject, original.wrong_tensors);
      recurs = is_same_failure(original, again);
      // If a fresh process fails in another way, that is the way that a replay will show.
      if (recurs || !again.failure || again.failure->kind == FindingKind::hang) continue;
      original = *again.failure;
      found = result_of(std::move(found.subject), std::move(again));
      recurs = true;
    }
    found.recurs = recurs;
    if (!recurs) return found;

    if (hangs) runner.set_timeout(std::min(timeout, short_timeout));
    int hangs_left = most_hangs;
    shrink(found.subject, generator, [&](const Case& candidate) {
      if (interrupted() || hangs_left == 0) return Attempt::stop;
      const Judgement judgement = runner.run(candidate, original.wrong_tensors);
      if (judgement.failure && judgement.failure->kind == FindingKind::hang) --hangs_left;
      if (!is_same_failure(original, judgement)) return Attempt::passes;
      smaller.push_back(candidate);
      return Attempt::fails;
    });
    runner.set_timeout(timeout);

    // Candidates were judged in haste, and in a used process. The result must fail as a replay
    // would.
    for (; !smaller.empty(); smaller.pop_back()) {
      runner.replace_worker();
      Judgement judgement = runner.run(smaller.back());
      if (is_same_failure(original, judgement))
        return result_of(std::move(smaller.back()), std::move(judgement));
    }
  } catch (const Interrupted&) {
    runner.replace_worker();
  }
  return found;
}

}  // namespace twinstep
