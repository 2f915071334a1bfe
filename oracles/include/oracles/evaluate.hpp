#pragma once

#include <core/stage.hpp>

namespace twinstep {

/// Each output of a stage, computed in fp64. `inputs` holds every input that the stage names.
Arrays evaluate(Stage stage, const Arrays& inputs);

/// The instruction sets that this CPU can run the hot loops with, best first.
std::vector<std::string> instruction_sets();
/// For tests: replaces the best one, which is used by default.
void use_instruction_set(std::string_view name);

}  // namespace twinstep
