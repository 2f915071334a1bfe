// Shrinks a failure of a composed target as one of the kernel at fault.
#pragma once

#include "judge/minimize.hpp"

namespace twinstep {

/// Nothing unless the case fails in a kernel, and that kernel fails by itself on what it was given.
std::optional<Minimized> minimize_culprit(CaseRunner& runner, const Case& subject,
                                          const protocol::DeviceInfo& device);

}  // namespace twinstep
