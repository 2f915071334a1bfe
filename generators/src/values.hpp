// The elements of a case's tensors.
#pragma once

#include <core/model.hpp>

#include "draws.hpp"

namespace twinstep {

/// The choices that shape one port's values.
std::vector<Draw> value_draws(const Port& port);

/// Each element is a hash of the seed and its coordinates. A smaller tensor is thus a corner of a
/// larger one, which lets a failure survive shrinking, and no CPU makes other values.
std::vector<double> make_values(const Model& model, const Port& port, const Choices& choices,
                                std::uint64_t seed);

}  // namespace twinstep
