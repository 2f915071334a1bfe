// The side of `twinstep exec` that lives in the program's process. `stand_ins::attach` starts it.
#pragma once

namespace twinstep::cudart {

/// Whether `twinstep exec` started this process or one of its ancestors.
bool under_exec();

/// Ends the process if the emulator has just declined a launch because of `--max-launches`.
void stop_at_launch_limit();

}  // namespace twinstep::cudart
