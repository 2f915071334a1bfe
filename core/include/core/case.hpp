#pragma once

#include <core/stage.hpp>

namespace twinstep {

struct Call {
  /// Never `step`: a fused target takes a forward_backward and its update as one.
  CallKind kind = CallKind::forward_backward;
  /// The tensors and scalars that are set before the call. All others keep their values.
  Arrays inputs;
  TWINSTEP_FIELDS(kind, inputs)
};

struct EmulatorSeeds {
  std::uint64_t schedule = 0;
  std::uint64_t arithmetic = 0;
  TWINSTEP_FIELDS(schedule, arithmetic)
};

/// All that running and judging need. It makes sense for every target of its reference.
struct Case {
  Choices choices;  ///< The reference's, and those that shaped the calls and the values.
  Model model;
  DType dtype = f32;
  std::vector<Call> calls;
  EmulatorSeeds seeds;
  TWINSTEP_FIELDS(choices, model, dtype, calls, seeds)
};

}  // namespace twinstep
