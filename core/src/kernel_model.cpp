#include <core/builder.hpp>
#include <core/contract.hpp>
#include <core/errors.hpp>
#include <core/fitting.hpp>
#include <core/text.hpp>

#include <algorithm>

namespace twinstep {
namespace {

/// The first that the results depend on, and that is no argument.
std::optional<std::string> find_missing_input(const Model& model,
                                              const std::vector<std::string>& arguments) {
  const Stage stage = make_stage(model, CallKind::forward_backward);
  std::vector<NodeId> roots;
  for (const Binding& output : stage.outputs) {
    if (!any_matches(arguments, output.name))
      throw UsageError(text("it writes '{}'; add that to the kernel's arguments", output.name));
    roots.push_back(output.node);
  }
  for (const Port& port : model.ports) {
    if (port.role == Role::saved && any_matches(arguments, port.name)) roots.push_back(port.node);
  }
  const std::vector<char> needed = ancestors(stage.graph, roots);
  for (const Binding& input : stage.inputs) {
    if (needed[input.node] == 0 || any_matches(arguments, input.name)) continue;
    const Choice* hyperparameter = find_choice(model.choices, input.name);
    if (hyperparameter != nullptr && hyperparameter->low == hyperparameter->high) continue;
    return input.name;
  }
  return {};
}

/// The backward of tanh or softmax needs only forward's output. Here that output is an input like
/// any other, and the gradients are outputs.
Model from_saved_alone(Model model, const std::vector<std::string>& arguments) {
  const Stage stage = make_stage(model, CallKind::forward_backward);
  model.graph = stage.graph;
  std::erase_if(model.ports, [&](const Port& port) {
    return !is_scalar(port.role) && !any_matches(arguments, port.name);
  });
  Building in(model.graph);
  const NodeId leaf = node_of(make_input({}, false));
  for (Port& port : model.ports) {
    if (port.role == Role::saved) {
      Node& saved = model.graph.nodes[port.node];
      saved.op = model.graph.nodes[leaf].op;
      saved.inputs = {};
    }
    if (port.role == Role::gradient)
      port.node = std::ranges::find(stage.outputs, port.name, &Binding::name)->node;
    if (port.role == Role::gradient || port.role == Role::saved || port.role == Role::upstream) {
      port.role = port.role == Role::gradient ? Role::output : Role::input;
      port.owner.clear();
    }
  }

  return model;
}

bool reads_only_ports(const Model& model) {
  std::vector<NodeId> roots;
  for (const Port& port : model.ports) {
    if (port.role == Role::output) roots.push_back(port.node);
  }
  std::vector<char> needed = ancestors(model.graph, roots);
  for (const Port& port : model.ports) needed[port.node] = 0;
  for (std::size_t id = 0; id < needed.size(); ++id) {
    if (needed[id] != 0 && model.graph.nodes[id].op->primitive == Primitive::input) return false;
  }
  return true;
}

}  // namespace

Model kernel_model(Model model, const std::vector<std::string>& arguments, bool is_vjp) {
  if (has_optimizer(model))
    throw UsageError("a kernel has no optimizer; write its update with r.buffer() and r.assign()");
  if (is_vjp && has_role(model, Role::loss))
    throw UsageError("a vjp starts from the gradients of outputs; use r.output() for r.loss()");
  std::erase_if(model.ports, [&](const Port& port) {
    return (port.role == Role::gradient || port.role == Role::upstream) &&
           !any_matches(arguments, port.name);
  });
  for (Port& port : model.ports) {
    if (port.role == Role::output && (is_vjp || !any_matches(arguments, port.name)))
      port.role = Role::saved;
    if (!is_vjp) continue;
    // Forward has updated the buffers and drawn the masks.
    port.updated.reset();
    if (port.role != Role::dropout_mask) continue;
    port.role = Role::labels;
    port.integers = Integers::mask;
    port.low = 0;
    port.high = 1;
  }
  const std::optional<std::string> missing = find_missing_input(model, arguments);
  if (!missing) return model;
  // A parameter's gradient may accumulate, and has a dtype of its own, so it must stay one.
  if (is_vjp && std::ranges::none_of(model.ports, [&](const Port& port) {
        return is_parameter_gradient(model, port);
      })) {
    Model smaller = from_saved_alone(std::move(model), arguments);
    if (reads_only_ports(smaller) && !find_missing_input(smaller, arguments)) return smaller;
  }
  throw UsageError(
      text("its results depend on '{}'; add that to the kernel's arguments", *missing));
}

}  // namespace twinstep
