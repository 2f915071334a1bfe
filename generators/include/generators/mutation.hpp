// New cases out of old ones, for the fuzzer.
#pragma once

#include <core/feedback.hpp>
#include <generators/cases.hpp>

namespace twinstep {

/// The choices of a case that are not at their simplest, and its dtype.
Recipe recipe_of(const Choices& choices);

/// Changes a few choices. `compared` are operands that the recipe's case gave to comparisons, and
/// some changes aim to bring one of them to the other.
Recipe mutate(const CaseGenerator& generator, Recipe recipe, const std::vector<Operands>& compared,
              std::uint64_t seed);

/// Takes each tensor's choices, and each other choice, from one of the two.
Recipe cross(const Recipe& a, const Recipe& b, std::uint64_t seed);

}  // namespace twinstep
