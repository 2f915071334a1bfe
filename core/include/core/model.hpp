// What one run of a reference gives: a graph, and the named tensors at its boundary.
#pragma once

#include <core/choices.hpp>
#include <core/graph.hpp>

namespace twinstep {

class Reference;

enum class Role {
  input,
  labels,
  upstream,  ///< The gradient given for an output.
  parameter,
  master,  ///< A parameter as the optimizer reads it.
  gradient,
  state,
  hyperparameter,
  step_number,
  output,
  loss,
};
TWINSTEP_SPELLINGS(Role, "input", "labels", "upstream", "parameter", "master", "gradient", "state",
                   "hyperparameter", "step_number", "output", "loss")

struct Port {
  std::string name;
  Role role = Role::input;
  NodeId node = 0;    ///< A leaf, unless this is an output or the loss.
  std::string owner;  ///< For a gradient, master copy or state: the tensor that it belongs to.
  std::optional<double> low;
  std::optional<double> high;
  std::optional<std::int64_t> ignore_index;
  std::optional<NodeId> updated;  ///< Its value after the optimizer's step.
  TWINSTEP_FIELDS(name, role, node, owner, low, high, ignore_index, updated)
};

struct Model {
  std::string reference;
  Graph graph;
  std::vector<Port> ports;
  Choices choices;
  std::map<std::string, Dim, std::less<>> computed_sizes;
  TWINSTEP_FIELDS(reference, graph, ports, choices, computed_sizes)
};

/// The port that holds the number of the optimizer's step.
inline constexpr std::string_view step_number_name = "step";

/// Runs a reference's body. A draw that `wishes` does not name takes its simplest value.
Model build_model(std::string name, void (*body)(Reference&), const ChoiceValues& wishes);

/// Null if there is none.
const Port* find_port(const Model& model, std::string_view name);
Extents shape_of(const Model& model, const Port& port);
bool has_role(const Model& model, Role role);
inline bool has_optimizer(const Model& model) { return has_role(model, Role::step_number); }
bool is_parameter_gradient(const Model& model, const Port& port);

/// Throws UsageError unless evaluating the model is safe. For models that come from a file.
void validate(const Model& model);

}  // namespace twinstep
