#pragma once

namespace twinstep::emulator {

/// Whether this thread's calls note the stack that they come from, as they do at first. That is
/// slow, and of no use for the calls that a harness makes itself.
void note_host_sites(bool on);

}  // namespace twinstep::emulator
