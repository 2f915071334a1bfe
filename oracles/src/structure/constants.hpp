// Finds the real numbers that rounded constants, such as 0.70710678f, stand for.
#pragma once

#include "structure/precise.hpp"

#include <functional>

namespace twinstep {

/// How far a constant may be from the number that it stands for: 8 to 16 ulps of fp32.
inline constexpr double most_rounding = 0x1p-20;

/// The constants of a program that have too many bits to be exact, each with its first line.
std::map<double, std::string> inexact_constants(const Program& program);

/// What two programs differ by under some constants, where 1 is the most that noise explains.
using Residual = std::function<std::vector<double>(const Constants&)>;

/// Moves the `free` constants, by Gauss-Newton steps, until no residual is above 1. Nothing if
/// that fails. It does not limit how far they move.
std::optional<Constants> fit_constants(Constants start, const std::vector<double>& free,
                                       const Residual& residual);

}  // namespace twinstep
