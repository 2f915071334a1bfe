#pragma once

#include <core/stage.hpp>

namespace twinstep {

/// A stage as plain eager code computes it in a precision: every op rounds its result to nearest,
/// sums and the insides of composite ops are fp32, and so are tf32's tensors. `outputs` gives the
/// dtypes.
Arrays evaluate_plainly(Stage stage, const Arrays& inputs, const Arrays& outputs, DType precision);

}  // namespace twinstep
