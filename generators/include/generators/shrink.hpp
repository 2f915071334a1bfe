#pragma once

#include <generators/cases.hpp>

namespace twinstep {

enum class Attempt { fails, passes, stop };

/// Tries simpler cases, and moves on from each one that still fails: first sizes, then options and
/// steps, then values. `attempt` sees every candidate, so the last that it failed is the result.
/// With no generator, only the calls and the values shrink. `most_attempts` is a count, where a
/// time limit would make the result depend on the machine.
void shrink(Case failing, const CaseGenerator* generator,
            const std::function<Attempt(const Case&)>& attempt, int most_attempts = 3000);

}  // namespace twinstep
