#pragma once

#include "machine/warp.hpp"

namespace twinstep::emulator {

/// The step must outlive the result.
Instruction make_instruction(const Step& step);

/// Runs the warp's groups until none is ready or its turn ends. False if none was ready.
bool run_warp(Warp& warp);

/// At a backward branch that has used up the turn, or that waits on memory.
const Instruction* end_turn(Warp& warp, const Instruction* next, bool polling);

}  // namespace twinstep::emulator
