// Checks targets against their references and the user's pins, before any case runs.
#pragma once

#include <generators/cases.hpp>

#include "judge/runner.hpp"

namespace twinstep {

/// Throws UsageError for a contract that contradicts itself or its reference.
Survey survey_target(const LocatedTarget& target, const protocol::DeviceInfo& device,
                     const Pins& pins, double timeout);

/// Keeps the targets that take one of `dtypes`, and narrows their contracts to those.
void narrow_dtypes(std::vector<LocatedTarget>& targets, const std::vector<DType>& dtypes);

/// Narrows a target's contract to the cases that `rival` takes too. Throws UsageError if the two
/// cannot be compared call by call.
void meet_rival(LocatedTarget& target, const LocatedTarget& rival);

/// Surveys each target. Each pin must name a choice of some target, and suit all that have it.
void check_targets(const std::vector<LocatedTarget>& targets, const protocol::DeviceInfo& device,
                   const Pins& pins, double timeout);

}  // namespace twinstep
