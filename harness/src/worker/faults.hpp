// What the emulator and the CUDA runtime report, in twinstep's terms.
#pragma once

#include "worker/protocol.hpp"

namespace twinstep {

/// Files a report of the emulator. `fault` is the name of its emulator::Fault.
void observe(protocol::Observations& observed, std::string_view fault, Failure report);

/// The kind of finding that an error of the CUDA runtime, given by name, stands for.
FindingKind kind_of_cuda_error(std::string_view name);

}  // namespace twinstep
