#include <core/stage.hpp>

#include "builder.hpp"

#include <algorithm>

namespace twinstep {
namespace {

void add_backward(Stage& stage, const Model& model, bool fused, bool accumulates) {
  Building in(stage.graph);
  in.any_choice = stage.any_choice;
  std::vector<Tensor> roots;
  std::vector<Tensor> seeds;
  std::vector<Tensor> leaves;
  std::vector<const Port*> gradient_ports;
  for (auto port = model.ports.rbegin(); port != model.ports.rend(); ++port) {
    if (port->role == Role::loss) {
      roots.push_back(tensor_at(port->node));
      seeds.push_back(model.loss_scale ? tensor_at(*model.loss_scale) : Operand(1.0));
    } else if (port->role == Role::upstream) {
      roots.push_back(tensor_at(find_port(model, port->owner)->node));
      const Tensor given = tensor_at(port->node);
      seeds.push_back(model.loss_scale ? given * tensor_at(*model.loss_scale) : given);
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
  stage.any_choice = options.any_choice;
  const bool forward = kind != CallKind::update;
  const bool backward = kind == CallKind::forward_backward || kind == CallKind::step;
  const bool update = kind == CallKind::update || kind == CallKind::step;
  resolve_modes(stage.graph, kind != CallKind::evaluate, options.overflowed);
  for (const Port& port : model.ports) {
    const Role role = port.role;
    if (role == Role::hyperparameter || role == Role::buffer || role == Role::frozen ||
        (update && role == Role::step_number) ||
        (backward && (role == Role::upstream || role == Role::dropout_mask)) ||
        (forward && (role == Role::input || role == Role::labels || role == Role::parameter))) {
      stage.inputs.push_back({port.name, port.node});
    } else if (forward && (role == Role::output || role == Role::loss)) {
      stage.outputs.push_back({port.name, port.node});
    }
    if (assigns(model, port, kind)) stage.outputs.push_back({port.name, port.updated.value()});
  }
  if (backward) add_backward(stage, model, update, options.accumulates_gradients);
  const auto buffers = std::ssize(stage.outputs);
  if (update) add_update(stage, model, backward, options);
  if (options.overflowed) stage.outputs.resize(buffers);
  return stage;
}

bool assigns(const Model& model, const Port& port, CallKind kind) {
  if (port.role != Role::buffer || !port.updated) return false;
  const bool in_update = model.graph.nodes[*port.updated].origin.phase == Phase::update;
  return kind == CallKind::step ||
         kind == (in_update ? CallKind::update : CallKind::forward_backward);
}

Stage make_probe(const Model& model, NodeId probed) {
  Stage stage{model.graph, {}, {{"value", probed}}, false};
  resolve_modes(stage.graph, false, false);
  std::vector<char> needed(stage.graph.nodes.size());
  needed[probed] = 1;
  for (NodeId id = probed; id >= 0; --id) {
    for (const NodeId input : stage.graph.nodes[id].inputs) needed[input] |= needed[id];
  }
  for (const Port& port : model.ports) {
    if (needed[port.node] == 0 || port.role == Role::output || port.role == Role::loss) continue;
    stage.inputs.push_back({port.role == Role::master ? port.owner : port.name, port.node});
  }
  return stage;
}

}  // namespace twinstep
