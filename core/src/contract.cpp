#include <core/contract.hpp>

#include <core/text.hpp>

#include <algorithm>

namespace twinstep {

bool offers(const Contract& contract, CallKind call) {
  return std::find(contract.calls.begin(), contract.calls.end(), call) != contract.calls.end();
}

bool any_matches(const std::vector<std::string>& patterns, const std::string& name) {
  return std::any_of(patterns.begin(), patterns.end(),
                     [&](const std::string& pattern) { return matches(pattern, name); });
}

DType storage_dtype(const Contract& contract, const Model& model, const Port& port,
                    DType precision) {
  if (port.role == Role::step_number) return i32;
  if (port.role == Role::hyperparameter || port.role == Role::master) return f32;
  const bool integer = model.graph.nodes[port.node].integer;
  const bool wide =
      port.role == Role::loss || port.role == Role::state || is_parameter_gradient(model, port);
  DType dtype = integer ? i32 : wide ? f32 : precision;
  for (const StorageRule& rule : contract.storage) {
    const DType wanted = rule.dtype.value_or(precision);
    // A pattern such as "*" is about the tensors that its dtype can hold.
    if (is_floating(wanted) != integer && matches(rule.tensors, port.name)) dtype = wanted;
  }
  return storage_of(dtype);
}

bool is_materialized(const Contract& contract, const Model& model, const Port& port,
                     DType precision) {
  const bool fused = offers(contract, CallKind::step);
  const bool updates = fused || offers(contract, CallKind::update);
  switch (port.role) {
    case Role::hyperparameter:
    case Role::step_number: return false;
    case Role::state: return updates;
    case Role::master:
      return updates && contract.master_weights &&
             element_size(
                 storage_dtype(contract, model, *find_port(model, port.owner), precision)) == 2;
    case Role::gradient:
      if (fused) return !is_parameter_gradient(model, port);
      return updates || offers(contract, CallKind::forward_backward);
    case Role::upstream: return fused || offers(contract, CallKind::forward_backward);
    default: return true;
  }
}

}  // namespace twinstep
