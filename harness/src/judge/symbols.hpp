// Names and lines for what a dead worker left on its board.
#pragma once

#include "worker/protocol.hpp"

namespace twinstep {

/// Fills the backtrace, the user's innermost line, and the last launch.
void explain_death(const protocol::Board& board, Failure& failure);

/// "kernel<<<(1,1,1), (32,1,1)>>>", or nothing if there was no launch.
std::string describe_last_launch(const protocol::Board& board);

}  // namespace twinstep
