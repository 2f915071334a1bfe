// Shrinks a failing case on its target, and keeps the failure the same.
#pragma once

#include <generators/cases.hpp>

#include "judge/runner.hpp"

namespace twinstep {

struct Minimized {
  Case subject;
  Failure failure;
  Evidence evidence;
  /// False if a fresh process passed the case, even after the earlier ones. It is then left as it
  /// was.
  bool recurs = true;
  TWINSTEP_FIELDS(subject, failure, evidence, recurs)
};

/// Whether a judgement shows the failure again, in the same way.
bool is_same_failure(const Failure& original, const Judgement& judgement);

/// Makes the cases that the failing one's process had run before it, from first to last.
using History = std::function<std::vector<Case>()>;

/// An interrupt ends it early. The result always fails in a fresh process, unless none does.
Minimized minimize(CaseRunner& runner, const CaseGenerator* generator, Minimized found,
                   double timeout, const History& history = {});

}  // namespace twinstep
