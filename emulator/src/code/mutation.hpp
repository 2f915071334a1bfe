#pragma once

#include "emulator/mutants.hpp"
#include "ptx/syntax.hpp"

#include <deque>

namespace twinstep::emulator {

/// Changes the body of the mutant's function. `texts` keeps the new opcodes alive.
void apply_mutant(const Mutant& mutant, ptx::Body& body, std::deque<std::string>& texts);

}  // namespace twinstep::emulator
