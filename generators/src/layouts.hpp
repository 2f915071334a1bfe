// Strides, misaligned addresses and shared memory, as far as a contract allows them.
#pragma once

#include <core/case.hpp>
#include <core/contract.hpp>

#include "draws.hpp"

namespace twinstep {

void choose_layouts(const Model& model, const Contract& contract, DType precision,
                    const Chooser& choose);

/// The layouts that are not plainly dense. One that these sizes do not allow is left dense.
Layouts make_layouts(const Model& model, const Contract& contract, DType precision,
                     const Choices& choices);

/// Gives the inputs of a call that share memory the same values.
void impose_layouts(Call& call);

}  // namespace twinstep
