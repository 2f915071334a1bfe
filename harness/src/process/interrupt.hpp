// Ctrl-C and SIGTERM ask a run to store what it has and stop. A second one stops it at once.
#pragma once

namespace twinstep {

/// Thrown out of a wait that an interrupt has ended.
struct Interrupted {};

void catch_interrupts();
/// For a debugger, to which Ctrl-C then belongs.
void leave_ctrl_c_to_children();
bool interrupted();

}  // namespace twinstep
