// The calls of a case, and the choices that twinstep makes besides the reference's own.
#pragma once

#include <generators/cases.hpp>

#include "draws.hpp"

namespace twinstep {

/// Step n's data comes from this choice plus n, so adding 1 makes the second batch the first.
inline constexpr const char* batch_seed = "seed.batches";

/// The dtype and the number of steps. Constraints may name these.
std::vector<Draw> leading_draws(const Contract& contract);
/// All that depends on the model.
std::vector<Draw> trailing_draws(const Model& model, const Contract& contract);
std::size_t count_drawn_tensors(const Model& model);

Case assemble_case(Model model, const Contract& contract, Choices choices);

}  // namespace twinstep
