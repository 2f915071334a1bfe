// Losses that compare each element with a target of its own.
#include <core/builder.hpp>

namespace twinstep {
namespace {

using App = const Application&;

/// PyTorch keeps both logarithms above -100, and the gradient's divisor above 1e-12.
Tensor bounded_log(Tensor x) { return maximum(log(x), -100.0); }

/// No code makes a probability that is above 1, or takes one of exactly 1 for less.
Tensor complement(Tensor p) { return exact_difference(Operand(1), minimum(p, 1)); }

Tensor binary_vjp(App n, Tensor g, int input) {
  if (input == 1) return g * (log(complement(n[0])) - log(n[0]));
  return g * ((n[0] - n[1]) / maximum(n[0] * complement(n[0]), 1e-12));
}

const Op binary_op{"binary_cross_entropy", 2, Primitive::none, binary_vjp, [](App n) {
                     return (n[1] - 1) * stored(bounded_log(complement(n[0]))) -
                            n[1] * stored(bounded_log(n[0]));
                   }};

/// From (x, target, the weight of the positive term). Written as softplus(-x) + (1 - target) * x,
/// as most code has it, the terms cancel for a very negative x.
Tensor with_logits(App n) { return (1 - n[1]) * n[0] + (1 + (n[2] - 1) * n[1]) * softplus(-n[0]); }

Tensor with_logits_vjp(App n, Tensor g, int input) {
  if (input == 1) return g * ((n[2] - 1) * softplus(-n[0]) - n[0]);
  if (input == 2) return g * n[1] * softplus(-n[0]);
  const Tensor weight = 1 + (n[2] - 1) * n[1];
  // Both ways of writing it are common, and each cancels on another side.
  const Tensor from_above = weight * sigmoid(n[0]) - n[2] * n[1];
  const Tensor from_below = (1 - n[1]) - weight * sigmoid(-n[0]);
  return g * (0.5 * (from_above + from_below));
}

const Op with_logits_op{"binary_cross_entropy_with_logits", 3, Primitive::none, with_logits_vjp,
                        with_logits};

void need_same_shape(const OpCall& call, Tensor x, Tensor target) {
  call.need(target);
  if (same_shape(x.shape(), target.shape())) return;
  call.fail(text("the input is {} but the target is {}; they must be equal", describe(x.shape()),
                 describe(target.shape())));
}

}  // namespace

OpFamily elementwise_loss_ops() { return {&binary_op, &with_logits_op}; }

Tensor reduce_losses(Tensor losses, Reduction reduction) {
  switch (reduction) {
    case Reduction::none: return losses;
    case Reduction::mean: return mean(losses);
    case Reduction::sum: return sum(losses);
    default: return losses.dim() == 0 ? losses : sum(losses) / losses.size(0);
  }
}

Tensor mse_loss(Operand x, Operand target, Reduction reduction) {
  const OpCall call("mse_loss", x);
  need_same_shape(call, x, target);
  return reduce_losses(square(x - target), reduction);
}

Tensor l1_loss(Operand x, Operand target, Reduction reduction) {
  const OpCall call("l1_loss", x);
  need_same_shape(call, x, target);
  return reduce_losses(abs(x - target), reduction);
}

Tensor binary_cross_entropy(Operand probabilities, Operand target, Tensor weight,
                            Reduction reduction) {
  const OpCall call("binary_cross_entropy", probabilities);
  need_same_shape(call, probabilities, target);
  const Tensor losses = add_like(binary_op, {probabilities, target});
  return reduce_losses(weight.defined() ? losses * weight : losses, reduction);
}

Tensor binary_cross_entropy_with_logits(Operand logits, Operand target, Tensor weight,
                                        Reduction reduction, Tensor pos_weight) {
  const OpCall call("binary_cross_entropy_with_logits", logits);
  need_same_shape(call, logits, target);
  const Tensor positive = pos_weight.defined() ? pos_weight : Operand(1);
  const Tensor losses = add_node(with_logits_op, {logits, target, positive},
                                 call.broadcast(logits.shape(), positive.shape()));
  return reduce_losses(weight.defined() ? losses * weight : losses, reduction);
}

Tensor kl_div(Operand log_probabilities, Operand target, Reduction reduction, bool log_target) {
  const OpCall call("kl_div", log_probabilities);
  need_same_shape(call, log_probabilities, target);
  if (log_target) return reduce_losses(exp(target) * (target - log_probabilities), reduction);
  const Tensor entropy = target * log(where(target == 0, 1.0, target));
  return reduce_losses(entropy - target * log_probabilities, reduction);
}

}  // namespace twinstep
