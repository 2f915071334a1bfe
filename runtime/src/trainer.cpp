#include <core/errors.hpp>
#include <core/text.hpp>
#include <twinstep/trainer.hpp>

#include "binding.hpp"
#include "dump.hpp"
#include "local_call.hpp"

#include <algorithm>
#include <utility>

namespace twinstep {

using detail::View;

namespace {

Model build_for(const abi::TargetEntry& target, const std::map<std::string, Argument>& choices) {
  ChoiceValues wishes;
  for (const auto& [name, value] : choices) {
    if (name != "seed") wishes[name] = detail::value_for_choice(target.reference, name, value);
  }
  Model model = detail::build_reference({target.reference, wishes, Domains::widened});
  std::vector<std::string> names;
  names.reserve(model.choices.size());
  for (const Choice& choice : model.choices) names.push_back(choice.name);
  for (const auto& wish : wishes) {
    if (find_choice(model.choices, wish.first) == nullptr)
      throw UsageError(text("{} has no choice '{}'; {}", target.reference, wish.first,
                            suggest(wish.first, names)));
  }
  return model;
}

}  // namespace

struct Trainer::State {
  Model model;
  cudaStream_t stream = nullptr;
  std::map<std::string, DeviceTensor, std::less<>> tensors;
  std::optional<detail::LocalCall> call;
  std::map<std::string, std::string> dump_folders;  ///< By kernel.

  const abi::TensorSpec& spec(std::string_view name) {
    detail::Invocation& invocation = call.value().invocation();
    Step(invocation).shape(name);
    const auto& specs = invocation.instance.tensors;
    return *std::find_if(specs.begin(), specs.end(),
                         [&](const auto& each) { return each.name == name; });
  }

  void run(CallKind kind) {
    detail::Invocation& invocation = call.value().invocation();
    ++invocation.request.position.call;
    try {
      call->run(kind);
    } catch (const detail::Declined& declined) {
      throw UsageError(
          text("{} declines these sizes: {}", invocation.request.target, declined.reason));
    }
    invocation.request.traced.clear();
    const Trace trace = std::exchange(invocation.trace, {});
    const auto folders = std::exchange(dump_folders, {});
    std::map<std::string, int> calls;
    if (trace.breach)
      throw UsageError(text("{} ({})", trace.breach->title, file_name(trace.breach->location)));
    for (const KernelCall& traced : trace.calls) {
      if (!folders.contains(traced.kernel)) continue;
      detail::dump_call(text("{}/{}-{}.safetensors", folders.at(traced.kernel),
                             file_name(traced.kernel), ++calls[traced.kernel]),
                        traced);
    }
    if (kind == CallKind::update || kind == CallKind::step)
      ++invocation.request.scalars.at(std::string(step_number_name));
  }
};

Trainer::Trainer(std::string_view target, DType precision,
                 const std::map<std::string, Argument>& choices, CUstream_st* stream)
    : state_(std::make_unique<State>()) {
  const detail::TargetDefinition& definition = detail::find_target(target);
  const Contract& contract = definition.entry.contract;
  if (std::count(contract.dtypes.begin(), contract.dtypes.end(), precision) == 0)
    throw UsageError(text("{} does not take {}", target, spell(precision)));
  if (definition.set_up || !contract.on_host.empty())
    throw UsageError(
        text("{} has a .set_up() or tensors on the host, which a Trainer does not serve", target));
  state_->model = build_for(definition.entry, choices);
  state_->stream = stream;
  detail::Invocation& invocation =
      state_->call
          .emplace(
              definition, abi::describe_instance(state_->model, contract, precision),
              [this](const std::string& name) { return tensor(name); }, stream)
          .invocation();
  invocation.request.target = target;
  if (choices.count("seed") != 0)
    invocation.instance.seed = static_cast<std::uint64_t>(
        detail::value_for_choice(state_->model.reference, "seed", choices.at("seed")));
  for (const Port& port : state_->model.ports) {
    if (is_scalar(port.role))
      invocation.request.scalars[port.name] =
          port.role == Role::step_number ? 1 : find_choice(state_->model.choices, port.name)->value;
  }
}

Trainer::~Trainer() = default;

std::vector<std::string> Trainer::params() const {
  return Step(state_->call.value().invocation()).params();
}

DeviceTensor Trainer::tensor(std::string_view name) {
  if (const auto known = state_->tensors.find(name); known != state_->tensors.end())
    return known->second;
  const abi::TensorSpec& spec = state_->spec(name);
  const View view =
      detail::with_memory(detail::make_root(spec.name, spec.dtype, spec.shape), state_->stream);
  detail::check(cudaMemsetAsync(view.first(), 0, view.span_bytes(), state_->stream),
                "clearing " + spec.name);
  return state_->tensors[spec.name] = View::handle(view);
}

void Trainer::bind(std::string_view name, void* first) {
  const abi::TensorSpec& spec = state_->spec(name);
  state_->tensors[spec.name] = DeviceTensor::wrap(first, spec.dtype, spec.shape);
}

void Trainer::write(std::string_view name, const std::vector<double>& values) {
  const DeviceTensor to = tensor(name);
  if (to.numel() != std::ssize(values))
    throw UsageError(text("'{}' is {}, but is given {}", name, describe(to.shape()),
                          counted(std::ssize(values), "value")));
  detail::upload(View::of(to), make_array(to.dtype(), to.shape(), values), state_->stream);
  for (const abi::TensorSpec& other : state_->call.value().invocation().instance.tensors) {
    if (other.role == Role::master && other.name == text("{}.master", name))
      write(other.name, values);
  }
}

std::vector<double> Trainer::read(std::string_view name) {
  return to_doubles(detail::download(View::of(tensor(name)), state_->stream));
}

void Trainer::set(std::string_view name, double value) {
  detail::Invocation& invocation = state_->call.value().invocation();
  Step(invocation).hyper(name);
  invocation.request.scalars.find(name)->second = value;
}

void Trainer::zero_grad() {
  for (const std::string& name : params()) {
    const DeviceTensor gradient = tensor(name + ".grad");
    const View& view = View::of(gradient);
    detail::check(cudaMemsetAsync(view.first(), 0, view.span_bytes(), state_->stream),
                  "clearing a gradient");
  }
}

void Trainer::forward_backward() { state_->run(CallKind::forward_backward); }
void Trainer::update() { state_->run(CallKind::update); }
void Trainer::step() { state_->run(CallKind::step); }
void Trainer::evaluate() { state_->run(CallKind::evaluate); }

void Trainer::dump(std::string_view kernel, std::string folder) {
  const std::string name =
      kernel.starts_with(kernel_prefix) ? std::string(kernel) : text("{}{}", kernel_prefix, kernel);
  state_->dump_folders[detail::find_target(name).entry.name] = std::move(folder);
  state_->call.value().invocation().request.traced = state_->dump_folders.size() == 1 ? name : "*";
}

}  // namespace twinstep
