// Aims the values of a case at the edges of one op, however deep in the model it lies.
#pragma once

#include <generators/cases.hpp>

namespace twinstep {

/// Picks an op and an edge, and then sets the scale or the offset of a tensor before it, by
/// measuring what each does to that op's input. Only choices change, so the case shrinks as any
/// other does.
void steer(const CaseSpace& space, const Model& model, DType precision, Choices& choices,
           std::uint64_t seed);

}  // namespace twinstep
