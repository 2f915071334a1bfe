#include <core/contract.hpp>
#include <core/errors.hpp>
#include <core/fitting.hpp>
#include <core/text.hpp>

namespace twinstep {
namespace {

void check_inputs(const Model& model, const std::vector<std::string>& arguments) {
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
    throw UsageError(
        text("its results depend on '{}'; add that to the kernel's arguments", input.name));
  }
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
  check_inputs(model, arguments);
  return model;
}

}  // namespace twinstep
