#pragma once

#include <generators/cases.hpp>

#include "judge/runner.hpp"

namespace twinstep {

/// The cases of a target on a device. Its reference runs in a worker of its own, which lives as
/// long as the space.
CaseSpace space_of(const LocatedTarget& target, const protocol::DeviceInfo& device,
                   const Pins& pins, double timeout);

}  // namespace twinstep
