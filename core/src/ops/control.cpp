// Ops that depend on the kind of call, and gradients that the user writes.
#include "recording.hpp"

namespace twinstep {
namespace {

using App = const Application&;

/// Its `number` is a Mode. No stage keeps it.
const Op if_mode_op{"if_mode", 2, Primitive::none, nullptr, [](App n) {
                      if (!same_shape(n[0].shape(), n[1].shape()))
                        OpCall("if_mode", n[0]).fail("its two inputs differ in shape");
                      return n[1];
                    }};

/// From (a result, one of its inputs, that input's gradient, the node that stands for the result's
/// gradient in it): the result. A result with several inputs passes through one such node for each.
const Op custom_vjp_op{
    "custom_vjp", 4, Primitive::none,
    [](App n, Tensor g, int input) {
      return input == 0 ? g : input == 1 ? substitute(n[2], n[3], g) : Tensor();
    },
    [](App n) {
      if (!same_shape(n[1].shape(), n[2].shape()) || !same_shape(n[0].shape(), n[3].shape()))
        OpCall("with_vjp", n[0]).fail("a gradient has the wrong shape");
      return n[0];
    }};

}  // namespace

OpFamily control_ops() { return {&if_mode_op, &custom_vjp_op}; }

Tensor if_mode(Mode mode, Tensor holds, Tensor otherwise) {
  const OpCall call("if_mode", holds);
  const Shape shape = call.broadcast(holds.shape(), otherwise.shape());
  const auto fitted = [&](Tensor x) { return same_shape(x.shape(), shape) ? x : x.expand(shape); };
  const Tensor result = add_node(if_mode_op, {fitted(holds), fitted(otherwise)}, shape,
                                 node(holds).integer && node(otherwise).integer);
  node(result).number = static_cast<double>(mode);
  return result;
}

void resolve_modes(Graph& graph, bool training, bool overflowed, NodeId first) {
  static const Op& view = find_op("reshape");
  for (Node& each : std::span(graph.nodes).subspan(first)) {
    if (each.op != &if_mode_op) continue;
    const bool holds = each.number == static_cast<double>(Mode::training) ? training : overflowed;
    each.op = &view;
    each.inputs = {each.inputs[holds ? 0 : 1]};
  }
}

Tensor if_training(Operand training, Operand evaluating) {
  const OpCall call("if_training", training);
  call.need(evaluating);
  return if_mode(Mode::training, training, evaluating);
}

Tensor dropout(Operand x, Operand p, std::string_view mask) {
  const OpCall call("dropout", x);
  const auto drop = [&](Tensor kept) {
    const Tensor masked = x * (kept != 0);
    return if_training(masked / (1.0 - p), x);
  };
  if (detail::Effects* effects = building().effects)
    return drop(effects->draw_mask(mask, x.shape(), p));
  detail::Recording& recording = detail::recording(call);
  const Port* hyperparameter = recording.port_at(p, Role::hyperparameter);
  if (hyperparameter == nullptr && node(p).op->primitive != Primitive::constant)
    call.fail("p must be a number or a hyperparameter");
  const Choice* drawn = hyperparameter != nullptr
                            ? find_choice(recording.model.choices, hyperparameter->name)
                            : nullptr;
  const Range range = drawn != nullptr ? Range(drawn->low, drawn->high) : Range(node(p).number);
  if (range.low < 0 || range.high >= 1) call.fail("p must be at least 0, and below 1");

  const Tensor kept = make_input(x.shape(), true);
  const std::size_t port = recording.declare(call, detail::scoped(mask), Role::dropout_mask, kept);
  recording.model.ports[port].rate = node_of(p);
  return drop(kept);
}

Tensor with_vjp(Operand result, const std::vector<Tensor>& inputs,
                const std::function<std::vector<Tensor>(Tensor)>& vjp) {
  const Tensor upstream = zeros(result.shape(), result.line());
  const std::vector<Tensor> gradients = vjp(upstream);
  const OpCall call("with_vjp", result);
  if (gradients.size() != inputs.size()) {
    call.fail(text("there are {}, but the vjp gives {}", counted(std::ssize(inputs), "input"),
                   counted(std::ssize(gradients), "gradient")));
  }
  Tensor output = result.detach();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!gradients[i].defined()) continue;
    if (!same_shape(inputs[i].shape(), gradients[i].shape())) {
      call.fail(text("input {} is {} but its gradient is {}", i, describe(inputs[i].shape()),
                     describe(gradients[i].shape())));
    }
    output = add_like(custom_vjp_op, {output, inputs[i], gradients[i], upstream});
  }
  return output;
}

}  // namespace twinstep
