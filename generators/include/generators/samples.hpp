// The few small cases on which two graphs are compared.
#pragma once

#include <generators/cases.hpp>

namespace twinstep {

struct Sample {
  Choices choices;
  /// Into how many of the regimes it is taken.
  int regimes = 0;
};

/// Every combination of options, or of many at least every value. Sizes are small and unequal, so
/// that no axis can pass for another. Each size is also taken once at its least, and once large.
std::vector<Sample> small_samples(const CaseGenerator& generator, std::uint64_t seed);

/// Values at unit scale; rounded to integers, for ties; and times 10, 100 and 0.01, for clamps and
/// masks. Hyperparameters are drawn anew for each.
std::optional<Case> case_in_regime(const CaseGenerator& generator, const Sample& sample, int regime,
                                   std::uint64_t seed);

}  // namespace twinstep
