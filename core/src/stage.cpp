#include <core/stage.hpp>

#include "builder.hpp"

#include <algorithm>

namespace twinstep {
namespace {

void add_backward(Stage& stage, const Model& model, bool fused, bool accumulates) {
  Building in(stage.graph);
  std::vector<Tensor> roots;
  std::vector<Tensor> seeds;
  std::vector<Tensor> leaves;
  std::vector<const Port*> gradient_ports;
  for (auto port = model.ports.rbegin(); port != model.ports.rend(); ++port) {
    if (port->role == Role::loss) {
      roots.push_back(tensor_at(port->node));
      seeds.push_back(Operand(1.0));
    } else if (port->role == Role::upstream) {
      roots.push_back(tensor_at(find_port(model, port->owner)->node));
      seeds.push_back(tensor_at(port->node));
    } else if (port->role == Role::gradient) {
      leaves.push_back(tensor_at(find_port(model, port->owner)->node));
      gradient_ports.push_back(&*port);
    }
  }
  const std::vector<Tensor> gradients = differentiate(in, roots, seeds, leaves);

  // Adding to a stored gradient rounds as that gradient is stored, like the optimizer's arithmetic.
  in.origin.phase = Phase::update;
  ++in.depth;
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    const Port& port = *gradient_ports[i];
    const bool of_parameter = is_parameter_gradient(model, port);
    if (fused && of_parameter) {
      const Node handed_over = node(gradients[i].detach());
      stage.graph.nodes[port.node] = handed_over;
    } else if (accumulates && of_parameter) {
      stage.inputs.push_back({port.name, port.node});
      stage.outputs.push_back({port.name, node_of(tensor_at(port.node) + gradients[i])});
    } else {
      stage.outputs.push_back({port.name, node_of(gradients[i])});
    }
  }
}

void add_update(Stage& stage, const Model& model, bool fused, const StageOptions& options) {
  for (const Port& port : model.ports) {
    if (port.role == Role::state) {
      stage.inputs.push_back({port.name, port.node});
      stage.outputs.push_back({port.name, port.updated.value_or(port.node)});
    } else if (!fused && is_parameter_gradient(model, port)) {
      stage.inputs.push_back({port.name, port.node});
    }
  }
  for (const Port& port : model.ports) {
    if (port.role != Role::master) continue;
    const bool kept = std::count(options.mastered.begin(), options.mastered.end(), port.owner) > 0;
    stage.inputs.push_back({kept ? port.name : port.owner, port.node});
    if (kept) stage.outputs.push_back({port.name, port.updated.value_or(port.node)});
    stage.outputs.push_back({port.owner, port.updated.value_or(port.node)});
  }
}

}  // namespace

Stage make_stage(const Model& model, CallKind kind, const StageOptions& options) {
  Stage stage;
  // Backward and the decompositions make a graph about this many times larger.
  constexpr std::size_t growth = 6;
  stage.graph.nodes.reserve(model.graph.nodes.size() * growth);
  stage.graph = model.graph;
  const bool forward = kind != CallKind::update;
  const bool backward = kind == CallKind::forward_backward || kind == CallKind::step;
  const bool update = kind == CallKind::update || kind == CallKind::step;
  for (const Port& port : model.ports) {
    const Role role = port.role;
    if (role == Role::hyperparameter || (update && role == Role::step_number) ||
        (backward && role == Role::upstream) ||
        (forward && (role == Role::input || role == Role::labels || role == Role::parameter))) {
      stage.inputs.push_back({port.name, port.node});
    } else if (forward && (role == Role::output || role == Role::loss)) {
      stage.outputs.push_back({port.name, port.node});
    }
  }
  if (backward) add_backward(stage, model, update, options.accumulates_gradients);
  if (update) add_update(stage, model, backward, options);
  return stage;
}

}  // namespace twinstep
