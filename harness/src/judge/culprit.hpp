// Shrinks a failure of a composed target as one of the kernel at fault.
#pragma once

#include "judge/minimize.hpp"

namespace twinstep {

/// As `minimize`. But if the case fails in a kernel, and that kernel fails by itself on what it was
/// given, the result is a case of that kernel.
Minimized minimize_with_culprit(CaseRunner& runner, const CaseGenerator* generator, Minimized found,
                                const protocol::DeviceInfo& device, const History& history = {});

}  // namespace twinstep
