// Softmax and its logarithm. Both go through x - logsumexp(x), as online kernels do: that form
// loses more to rounding than dividing by the sum.
#include "builder.hpp"

namespace twinstep {
namespace {

using App = const Application&;

Tensor log_probabilities(App n) { return n[0] - logsumexp(n[0], n.axes, true); }

const Op softmax_backward_op{"softmax_backward", 2, Primitive::none, nullptr, [](App n) {
                               return n[1] * (n[0] - sum(stored(n[0] * n[1]), n.axes, true));
                             }};
const Op log_softmax_backward_op{"log_softmax_backward", 2, Primitive::none, nullptr,
                                 [](App n) { return n[0] - exp(n[1]) * sum(n[0], n.axes, true); }};

const Op softmax_op{"softmax", 1, Primitive::none,
                    [](App n, Tensor g, int) {
                      return add_like(softmax_backward_op, {g, n.output}, n.axes);
                    },
                    [](App n) { return exp(log_probabilities(n)); }};
const Op log_softmax_op{"log_softmax", 1, Primitive::none,
                        [](App n, Tensor g, int) {
                          return add_like(log_softmax_backward_op, {g, n.output}, n.axes);
                        },
                        log_probabilities};

Tensor along(const Op& op, const Operand& x, int axis) {
  const OpCall call(op.name, x);
  return add_like(op, {x}, {call.axis(axis, x.dim())});
}

}  // namespace

OpFamily softmax_ops() {
  return {&softmax_op, &log_softmax_op, &softmax_backward_op, &log_softmax_backward_op};
}

Tensor softmax(Operand x, int axis) { return along(softmax_op, x, axis); }
Tensor log_softmax(Operand x, int axis) { return along(log_softmax_op, x, axis); }

}  // namespace twinstep
