// Records what a call reaches: in kernels, and in host code that was built with
// -fsanitize-coverage.
#pragma once

#include <core/feedback.hpp>

namespace twinstep {

void start_feedback();
Feedback take_feedback();

}  // namespace twinstep
