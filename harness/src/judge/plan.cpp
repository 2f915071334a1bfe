#include "judge/plan.hpp"

namespace twinstep {
namespace {

using protocol::RunCall;

abi::InstanceSpec describe_instance(const Case& subject, const Contract& contract) {
  const Model& model = subject.model;
  abi::InstanceSpec instance{subject.dtype, {}, {}, {}};
  for (const Choice& choice : model.choices) {
    if (choice.kind == ChoiceKind::size) instance.dims[choice.name] = choice.integer();
    if (choice.kind == ChoiceKind::option) instance.options[choice.name] = choice.label();
  }
  for (const auto& [name, size] : model.computed_sizes) instance.dims[name] = peek(size);
  for (const Port& port : model.ports) {
    if (!is_materialized(contract, model, port, subject.dtype)) continue;
    instance.tensors.push_back({port.name, port.role,
                                storage_dtype(contract, model, port, subject.dtype),
                                shape_of(model, port), any_matches(contract.on_host, port.name)});
  }
  return instance;
}

class Planner {
 public:
  Planner(const Case& subject, const Contract& contract)
      : model_(subject.model),
        contract_(contract),
        plan_{describe_instance(subject, contract), {}, {}} {
    plan_.stage.accumulates_gradients = contract.accumulates_gradients;
    for (const abi::TensorSpec& tensor : plan_.instance.tensors) {
      if (tensor.role == Role::master)
        plan_.stage.mastered.push_back(find_port(model_, tensor.name)->owner);
    }
  }

  void add(const Call& call) {
    for (const auto& [name, values] : call.inputs) {
      const Role role = find_port(model_, name)->role;
      if (role == Role::hyperparameter || role == Role::step_number) {
        scalars_[name] = to_doubles(values).front();
      } else {
        pending_[name] = &values;
      }
    }
    const bool fused = offers(contract_, CallKind::step);
    const CallKind kind =
        fused && call.kind == CallKind::forward_backward ? CallKind::step : call.kind;
    if (!offers(contract_, kind)) return;
    RunCall planned{kind, {}, scalars_, {}, {}, {}};
    for (const abi::TensorSpec& tensor : plan_.instance.tensors) place(planned, tensor);
    plan_.calls.push_back(std::move(planned));
  }

  Plan finish() { return std::move(plan_); }

 private:
  void place(RunCall& call, const abi::TensorSpec& tensor) {
    const Port& port = *find_port(model_, tensor.name);
    const bool forward = call.kind != CallKind::update;
    const bool backward = call.kind == CallKind::forward_backward || call.kind == CallKind::step;
    const bool update = call.kind == CallKind::update || call.kind == CallKind::step;
    enum class Use { none, read, destroyed, overwritten, updated } use = Use::none;
    switch (tensor.role) {
      case Role::output:
      case Role::loss: use = forward ? Use::overwritten : Use::destroyed; break;
      case Role::gradient:
        if (backward) {
          use = contract_.accumulates_gradients && is_parameter_gradient(model_, port)
                    ? Use::updated
                    : Use::overwritten;
        } else if (update) {
          use = Use::destroyed;
        }
        break;
      case Role::parameter:
      case Role::master:
      case Role::state: use = update ? Use::updated : Use::read; break;
      default: use = any_matches(contract_.may_overwrite, tensor.name) ? Use::destroyed : Use::read;
    }
    if (use == Use::overwritten) call.poisoned.push_back(tensor.name);
    if (use == Use::overwritten || use == Use::updated) call.outputs.push_back(tensor.name);
    if (use == Use::destroyed) call.scratch.push_back(tensor.name);

    // A case that was made for another contract may lack what this one keeps, or hold more.
    const bool lasting = tensor.role == Role::master || tensor.role == Role::state;
    const bool unset =
        lasting ? plan_.calls.empty() : tensor.role == Role::gradient && use == Use::updated;
    if (const auto given = pending_.extract(tensor.name); given && use != Use::overwritten) {
      call.writes[tensor.name] = convert(*given.mapped(), tensor.dtype);
    } else if (unset && tensor.role == Role::master && call.writes.contains(port.owner)) {
      call.writes[tensor.name] = convert(call.writes.at(port.owner), tensor.dtype);
    } else if (unset) {
      call.writes[tensor.name] =
          make_array(tensor.dtype, tensor.shape, std::vector<double>(element_count(tensor.shape)));
    }
  }

  const Model& model_;
  const Contract& contract_;
  Plan plan_;
  abi::Scalars scalars_;
  std::map<std::string, const Array*> pending_;
};

}  // namespace

Plan make_plan(const Case& subject, const Contract& contract) {
  Planner planner(subject, contract);
  for (const Call& call : subject.calls) planner.add(call);
  return planner.finish();
}

}  // namespace twinstep
