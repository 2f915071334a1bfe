// Finds the results that no correct code rounds, such as sums of products of small integers.
#pragma once

#include "ensemble.hpp"

namespace twinstep {

/// By output: the elements that every order of evaluation gives exactly, with NaN for the others.
/// Nothing for an output that has none.
std::vector<std::optional<Value>> find_exact_results(const Ensemble& ensemble);

}  // namespace twinstep
