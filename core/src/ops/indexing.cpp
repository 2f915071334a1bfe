// Reading by index, and its adjoint.
#include "builder.hpp"

namespace twinstep {
namespace {

/// Adds each value into zeros, at its index. It appears only in backward graphs.
const Op scatter_add_op{"scatter_add", 2, Primitive::scatter_add};
const Op gather_op{"gather", 2, Primitive::gather, [](const Application& n, Tensor g, int) {
                     return add_node(scatter_add_op, {g, n[1]}, n[0].shape(), false, n.axes);
                   }};

}  // namespace

OpFamily indexing_ops() { return {&scatter_add_op, &gather_op}; }

Tensor gather(Tensor x, int axis, Tensor index) {
  return add_node(gather_op, {x, index}, index.shape(), node(x).integer, {axis});
}

Tensor embedding(Operand indices, Operand weight) {
  const OpCall call("embedding", indices);
  call.need(weight);
  if (!node(indices).integer || weight.dim() != 2) {
    call.fail(text(
        "indices are {} and weight is {}; {}", describe(indices.shape()), describe(weight.shape()),
        weight.dim() == 2 ? "indices must be labels or integers" : "weight must be a matrix"));
  }
  const Dim count = indices.numel();
  Shape result = indices.shape();
  result.push_back(weight.size(1));
  return gather(weight, 0, indices.reshape({count, 1}).expand({count, weight.size(1)}))
      .reshape(result);
}

}  // namespace twinstep
