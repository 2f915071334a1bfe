// Shrinks a failing case on its target, and keeps the failure the same.
#pragma once

#include <generators/cases.hpp>

#include "judge/runner.hpp"

namespace twinstep {

struct Minimized {
  Case subject;
  Failure failure;
  Evidence evidence;
  /// False if a fresh process passed the case, which is then left as it was.
  bool recurs = true;
  TWINSTEP_FIELDS(subject, failure, evidence, recurs)
};

/// An interrupt ends it early. The result always fails in a fresh process, unless none does.
Minimized minimize(CaseRunner& runner, const CaseGenerator* generator, Minimized found,
                   double timeout);

}  // namespace twinstep
