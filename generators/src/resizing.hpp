// Sizes that change between the calls of one instance.
#pragma once

#include <generators/cases.hpp>

#include "draws.hpp"

namespace twinstep {

/// The drawn sizes that the contract lets change, and that shape no state.
std::vector<std::string> dynamic_sizes(const CaseSpace& space, const Model& model);

/// The reference at the sizes "NAME@2" of `choices`. With a drawer, those are first moved to meet
/// the budget and the constraints. Nothing if they break a constraint, or change what the instance
/// keeps.
std::optional<Model> resize(const CaseSpace& space, const Model& model, Choices& choices,
                            const Drawer* drawer);

/// Up to `count` uneven parts of the size that the contract splits. Each meets the constraints.
Extents split_batch(const CaseSpace& space, const Model& model, Choices choices, std::int64_t count,
                    std::uint64_t seed);

}  // namespace twinstep
