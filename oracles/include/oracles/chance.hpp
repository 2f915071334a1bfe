// Tests of what a target draws at random. Each fails correct code less than once in 10^12 tries.
#pragma once

#include <core/array.hpp>

namespace twinstep {

/// What is wrong with some random draws.
struct Objection {
  std::string title;  ///< Follows the tensor's name, and has no numbers.
  std::string detail;
};

/// Whether a dropout mask drops the share `rate`, and each element by itself.
std::optional<Objection> check_mask(const Array& mask, double rate);

/// Whether two masks are unrelated. `other` names the second, as in "the mask of call 1".
std::optional<Objection> check_independence(const Array& mask, const Array& earlier,
                                            std::string_view other);

/// Whether values lie above `exact` as often as stochastic rounding puts them there. `doubt` is
/// how far the value that was rounded may be from the exact one.
std::optional<Objection> check_rounding(std::span<const double> exact,
                                        std::span<const double> doubt,
                                        std::span<const double> rounded, DType dtype);

}  // namespace twinstep
