// Ctrl-C and SIGTERM ask a run to store what it has and stop. A second one stops it at once.
#pragma once

namespace twinstep {

/// Thrown out of a wait that an interrupt has ended.
struct Interrupted {};

void catch_interrupts();
bool interrupted();

}  // namespace twinstep
