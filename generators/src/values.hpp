// The elements of a case's real tensors.
#pragma once

#include <core/model.hpp>

#include "draws.hpp"

namespace twinstep {

/// Makes the choices that shape one port's values.
void choose_values(const Model& model, const Port& port, const Chooser& choose);

/// Values that stay in the port's range when they are rounded to `dtype`.
std::vector<double> make_values(const Model& model, const Port& port, DType dtype,
                                const Choices& choices, std::uint64_t seed);

}  // namespace twinstep
