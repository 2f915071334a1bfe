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

/// From (g, the scores computed again, the scores, terms whose sum along a row is that of g * p).
const Op attention_backward_op{
    "attention_softmax_backward", 4, Primitive::none, nullptr, [](App n) {
      return stored(exp(n[1] - logsumexp(n[2], n.axes, true))) * (n[0] - sum(n[3], n.axes, true));
    }};

/// A copy of the nodes from a matrix product up to `value`, through scales, masks and caps. It is
/// `value` itself if no product lies that close.
Tensor computed_again(Tensor value, int reach) {
  Node copy = node(value);
  bool copied = copy.op->primitive == Primitive::matmul;
  if (!copied && reach > 0 && !copy.integer && copy.op->primitive != Primitive::none) {
    for (NodeId& input : copy.inputs) {
      const NodeId again = node_of(computed_again(tensor_at(input), reach - 1));
      copied = copied || again != input;
      input = again;
    }
  }
  if (!copied) return value;
  copy.origin.phase = Phase::backward;
  auto& nodes = building().graph.nodes;
  nodes.push_back(copy);
  return tensor_at(static_cast<NodeId>(nodes.size() - 1));
}

// Where the probabilities p are multiplied by a matrix V, as in attention, g is dO V'. Flash
// kernels then compute the scores again, and take sum(g p) as sum(dO O), from the rounded O = p V.
// Both bring errors that cancel in the textbook form.
Tensor softmax_vjp(App n, Tensor g, int) {
  const Application product(building().graph, node_of(g));
  if (product.op->primitive != Primitive::matmul || n.axes[0] != g.dim() - 1) {
    return add_like(softmax_backward_op, {g, n.output}, n.axes);
  }
  constexpr int reach = 8;
  const Tensor terms = product[0] * matmul(n.output, product[1].transpose(-1, -2));
  return add_like(attention_backward_op, {g, computed_again(n[0], reach), n[0], terms}, n.axes);
}

const Op softmax_op{"softmax", 1, Primitive::none, softmax_vjp,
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
  return {&softmax_op, &log_softmax_op, &softmax_backward_op, &log_softmax_backward_op,
          &attention_backward_op};
}

Tensor softmax(Operand x, int axis) { return along(softmax_op, x, axis); }
Tensor log_softmax(Operand x, int axis) { return along(log_softmax_op, x, axis); }

}  // namespace twinstep
