#include <core/errors.hpp>
#include <twinstep/optimizers.hpp>

#include "recording.hpp"

#include <algorithm>

namespace twinstep {
namespace {

/// The labels that a node is a view of, or null.
Port* labels_behind(Model& model, NodeId id) {
  const auto& nodes = model.graph.nodes;
  while (nodes[id].inputs.size() == 1) id = nodes[id].inputs[0];
  for (Port& port : model.ports) {
    if (port.node == id && port.role == Role::labels) return &port;
  }
  return nullptr;
}

/// Lets the labels behind each cross entropy hold the label that it was told to ignore.
void allow_ignored_labels(Model& model) {
  for (const Node& each : model.graph.nodes) {
    if (each.op->name != "cross_entropy" || peek(each.extent) == 0) continue;
    Port* labels = labels_behind(model, each.inputs[1]);
    if (labels != nullptr) labels->ignore_index = static_cast<std::int64_t>(each.number);
  }
  // Tokens that also index a table must stay inside it.
  for (const Node& each : model.graph.nodes) {
    if (each.op->primitive != Primitive::gather) continue;
    Port* tokens = labels_behind(model, each.inputs[1]);
    if (tokens == nullptr || !tokens->ignore_index) continue;
    const auto ignored = static_cast<double>(*tokens->ignore_index);
    if (ignored < 0 || ignored > tokens->high) tokens->ignore_index.reset();
  }
}

void declare_upstream_gradients(detail::Recording& recording) {
  const OpCall call("output", detail::SourceLine{});
  const std::vector<Port> ports = recording.model.ports;
  for (const Port& port : ports) {
    if (port.role == Role::output && !node(tensor_at(port.node)).integer) {
      recording.declare_beside(call, port.name, "grad", Role::upstream);
    }
  }
}

void run_optimizer(detail::Recording& recording) {
  const OpCall call("optimizer", recording.optimizer_line);
  Update update(recording);
  const std::vector<std::string> parameters = update.params();
  if (parameters.empty()) call.fail("there is nothing to update; declare tensors with r.param()");
  building().origin.phase = Phase::update;
  recording.declare(call, std::string(step_number_name), Role::step_number, make_input({}, true));
  for (const std::string& name : parameters) {
    recording.declare_beside(call, name, "master", Role::master);
  }
  recording.optimizer(update);
}

}  // namespace

Model build_model(std::string name, void (*body)(Reference&), const ChoiceValues& wishes) {
  detail::Recording recording(wishes);
  Model& model = recording.model;
  model.reference = std::move(name);
  model.graph.nodes.reserve(64);
  model.ports.reserve(16);
  const Building in(model.graph);
  Reference reference(recording);
  body(reference);

  const bool has_loss = has_role(model, Role::loss);
  if (!has_loss && !has_role(model, Role::output)) {
    throw UsageError("it has no result; call r.loss() or r.output()");
  }
  allow_ignored_labels(model);
  if (!has_loss && has_role(model, Role::gradient)) declare_upstream_gradients(recording);
  if (recording.optimizer) run_optimizer(recording);
  return std::move(model);
}

const Port* find_port(const Model& model, std::string_view name) {
  for (const Port& port : model.ports) {
    if (port.name == name) return &port;
  }
  return nullptr;
}

Extents shape_of(const Model& model, const Port& port) {
  return extents_of(model.graph.nodes[port.node].shape);
}

bool has_role(const Model& model, Role role) {
  return std::any_of(model.ports.begin(), model.ports.end(),
                     [&](const Port& port) { return port.role == role; });
}

bool is_parameter_gradient(const Model& model, const Port& port) {
  return port.role == Role::gradient && find_port(model, port.owner)->role == Role::parameter;
}

}  // namespace twinstep
