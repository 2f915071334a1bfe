#include <twinstep/optimizers.hpp>

#include "recording.hpp"

namespace twinstep {
namespace {

Port& port_of(detail::Recording& recording, std::string_view name, std::string_view slot) {
  const std::string full_name = text("{}.{}", name, slot);
  for (Port& port : recording.model.ports) {
    if (port.name == full_name) return port;
  }
  OpCall("optimizer", recording.optimizer_line).fail(text("there is no tensor '{}'", full_name));
}

}  // namespace

std::vector<std::string> Update::params() const {
  std::vector<std::string> names;
  for (const Port& port : recording_.model.ports) {
    if (port.role == Role::parameter) names.push_back(port.name);
  }
  return names;
}

Tensor Update::param(std::string_view name) const {
  return tensor_at(port_of(recording_, name, "master").node);
}

Tensor Update::grad(std::string_view name) const {
  return tensor_at(port_of(recording_, name, "grad").node);
}

Tensor Update::state(std::string_view name, std::string_view slot, Range range) {
  const OpCall call("state", recording_.optimizer_line);
  const std::string owner = port_of(recording_, name, "master").owner;
  return recording_.declare_beside(call, owner, slot, Role::state, range);
}

Tensor Update::hyper(std::string_view name, double usual, Range range) {
  return Reference(recording_).hyper(name, usual, range);
}

Tensor Update::step_number() const {
  return tensor_at(find_port(recording_.model, step_number_name)->node);
}

void Update::set_param(std::string_view name, Operand value) { set_state(name, "master", value); }

void Update::set_state(std::string_view name, std::string_view slot, Operand value) {
  const OpCall call("optimizer", value);
  Port& port = port_of(recording_, name, slot);
  const Shape shape = tensor_at(port.node).shape();
  if (!same_shape(shape, value.shape())) {
    call.fail(text("{} is {} but its new value is {}", port.name, describe(shape),
                   describe(value.shape())));
  }
  port.updated = node_of(value);
}

void Sgd::operator()(Update& update) const {
  if (nesterov_ && (momentum_.low <= 0 || dampening_.high != 0)) {
    OpCall("sgd", detail::SourceLine{}).fail("Nesterov momentum needs a momentum and no dampening");
  }
  const Tensor lr = update.hyper("lr", 1e-3, lr_);
  const Tensor momentum = update.hyper("momentum", 0.9, momentum_);
  const Tensor dampening = update.hyper("dampening", 0, dampening_);
  const Tensor weight_decay = update.hyper("weight_decay", 0, weight_decay_);
  for (const std::string& name : update.params()) {
    const Tensor weight = update.param(name);
    Tensor direction = update.grad(name);
    if (weight_decay_.high != 0) direction = direction + weight_decay * weight;
    if (momentum_.high != 0) {
      // The first step starts the buffer at the gradient, with no dampening.
      const Tensor share = where(update.step_number() == 1, 1.0, 1 - dampening);
      const Tensor buffer = momentum * update.state(name, "momentum_buffer") + share * direction;
      update.set_state(name, "momentum_buffer", buffer);
      direction =
          nesterov_ ? direction + momentum * buffer : where(momentum == 0, direction, buffer);
    }
    update.set_param(name, weight - lr * direction);
  }
}

void AdamW::operator()(Update& update) const {
  const Tensor lr = update.hyper("lr", 1e-3, lr_);
  const Tensor beta1 = update.hyper("beta1", 0.9, beta1_);
  const Tensor beta2 = update.hyper("beta2", 0.999, beta2_);
  const Tensor eps = update.hyper("eps", 1e-8, eps_);
  const Tensor decay = 1 - lr * update.hyper("weight_decay", 0.01, weight_decay_);
  const Tensor step_size = lr / (1 - pow(beta1, update.step_number()));
  const Tensor correction = sqrt(1 - pow(beta2, update.step_number()));
  for (const std::string& name : update.params()) {
    const Tensor g = update.grad(name);
    const Tensor m = beta1 * update.state(name, "exp_avg") + (1 - beta1) * g;
    const Tensor v =
        beta2 * update.state(name, "exp_avg_sq", Range::at_least(0)) + (1 - beta2) * square(g);
    update.set_state(name, "exp_avg", m);
    update.set_state(name, "exp_avg_sq", v);
    update.set_param(name,
                     update.param(name) * decay - step_size * (m / (sqrt(v) / correction + eps)));
  }
}

}  // namespace twinstep
