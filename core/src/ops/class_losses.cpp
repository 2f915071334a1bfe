// Cross entropy. The node takes logits with the classes last, and labels with a last size of 1.
// It gives each row's loss. Its `number` is the ignored label, and its `extent` is 1 if the
// reference named that label.
#include "builder.hpp"

namespace twinstep {
namespace {

using App = const Application&;

constexpr std::int64_t default_ignore_index = -100;

Tensor decompose_forward(App n) {
  const Tensor ignored = n[1] == n.number;
  const Tensor picked = gather(n[0], n[0].dim() - 1, where(ignored, 0, n[1]));
  return where(ignored, 0.0, stored(logsumexp(n[0], -1, true) - picked));
}

/// From (g, logits, labels): g * (softmax - one hot).
Tensor decompose_backward(App n) {
  const Tensor probabilities = exp(stored(log_softmax(n[1], -1)));
  const Tensor one_hot = arange(n[1].size(-1)) == n[2];
  return where(n[2] == n.number, 0.0, n[0] * (probabilities - one_hot));
}

const Op backward_op{"cross_entropy_backward", 3, Primitive::none, nullptr, decompose_backward};

Tensor vjp(App n, Tensor g, int) {
  const Tensor result = add_node(backward_op, {g, n[0], n[1]}, n[0].shape());
  node(result).number = n.number;
  return result;
}

const Op cross_entropy_op{"cross_entropy", 2, Primitive::none, vjp, decompose_forward};

Tensor classes_last(Tensor logits) {
  if (logits.dim() <= 2) return logits;
  Axes order{0};
  for (int axis = 2; axis < logits.dim(); ++axis) order.push_back(axis);
  order.push_back(1);
  return logits.permute(order);
}

}  // namespace

OpFamily loss_ops() { return {&cross_entropy_op, &backward_op}; }

Tensor cross_entropy(Operand logits, Operand labels, const CrossEntropyOptions& options) {
  const OpCall call("cross_entropy", logits);
  call.need(labels);
  if (!node(labels).integer) call.fail("the labels must be integers, as made by r.labels()");
  const Tensor scores = classes_last(logits);
  Shape rows = scores.shape();
  if (!rows.empty()) rows.pop_back();
  if (scores.dim() == 0 || !same_shape(rows, labels.shape())) {
    call.fail(
        text("logits are {} but labels are {}; labels need the shape of the logits without "
             "their classes, which are on axis 1",
             describe(logits.shape()), describe(labels.shape())));
  }
  const std::int64_t ignored = options.ignore_index().value_or(default_ignore_index);
  const Tensor column = labels.unsqueeze(-1);
  const Tensor losses = add_node(cross_entropy_op, {scores, column}, column.shape());
  node(losses).number = static_cast<double>(ignored);
  node(losses).extent = options.ignore_index() ? 1 : 0;
  if (options.reduction() == Reduction::none) return losses.reshape(rows);
  if (options.reduction() == Reduction::sum) return sum(losses);
  return sum(losses) / sum(labels != ignored);
}

}  // namespace twinstep
