#pragma once

#include <generators/cases.hpp>

#include "judge/runner.hpp"

namespace twinstep {

/// Runs a target's reference in a worker of its own, which lives as long as the builder.
ModelBuilder start_reference(const LocatedTarget& target, double timeout);

}  // namespace twinstep
