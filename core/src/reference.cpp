// Draws and declarations in a reference's body.
#include <core/errors.hpp>

#include "recording.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>

namespace twinstep {
namespace {

/// Names become HDF5 paths, words in constraints and arguments of --set.
void check_name(const OpCall& call, std::string_view name) {
  const auto allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.'; };
  if (name.empty() || name.front() == '.' || !std::all_of(name.begin(), name.end(), allowed)) {
    call.fail(text("'{}' is no valid name; use letters, digits, '_' and '.'", name));
  }
}

std::string scoped(std::string_view name) {
  const Building& in = building();
  return in.graph.strings[in.origin.scope] + std::string(name);
}

}  // namespace

std::size_t detail::Recording::draw(const OpCall& call, Choice domain) {
  check_name(call, domain.name);
  if (!(domain.low <= domain.high)) call.fail(text("'{}' has no possible value", domain.name));
  constexpr std::string_view reserved[] = {"dtype", "steps", "first_step", "gradients", "evaluate"};
  if (std::find(std::begin(reserved), std::end(reserved), domain.name) != std::end(reserved)) {
    call.fail(text("twinstep draws '{}' itself; choose another name", domain.name));
  }
  if (const Choice* earlier = find_choice(model.choices, domain.name)) {
    if (!same_domain(*earlier, domain)) {
      call.fail(text("'{}' is drawn from {}, but was drawn from {} before", domain.name,
                     describe_domain(domain), describe_domain(*earlier)));
    }
    return earlier - model.choices.data();
  }
  const auto wish = wishes.find(domain.name);
  if (wish != wishes.end()) domain.value = nearest_allowed(domain, wish->second);
  model.choices.push_back(std::move(domain));
  return model.choices.size() - 1;
}

std::size_t detail::Recording::declare(const OpCall& call, std::string name, Role role,
                                       Tensor value, std::string owner, Range range) {
  check_name(call, name);
  if (find_port(model, name) != nullptr) call.fail(text("the name '{}' is already taken", name));
  if (!(range.low <= range.high)) call.fail(text("'{}' has no possible value", name));
  Port port{std::move(name), role, node_of(value), std::move(owner), {}, {}, {}, {}};
  if (std::isfinite(range.low)) port.low = range.low;
  if (std::isfinite(range.high)) port.high = range.high;
  model.ports.push_back(std::move(port));
  return model.ports.size() - 1;
}

Tensor detail::Recording::declare_beside(const OpCall& call, const std::string& owner,
                                         std::string_view suffix, Role role, Range range) {
  const Tensor leaf = make_input(tensor_at(find_port(model, owner)->node).shape(), false);
  declare(call, (owner + ".").append(suffix), role, leaf, owner, range);
  return leaf;
}

Option::operator bool() const { return *this != recording_->model.choices[choice_].labels[0]; }

bool Option::operator==(std::string_view value) const {
  const Choice& choice = recording_->model.choices[choice_];
  if (std::find(choice.labels.begin(), choice.labels.end(), value) == choice.labels.end()) {
    throw UsageError(text("the option '{}' has no value '{}'; {}", choice.name, value,
                          suggest(value, choice.labels)));
  }
  auto& guards = recording_->model.graph.guards;
  const std::string guard = choice.name + " == " + choice.label();
  if (std::find(guards.begin(), guards.end(), guard) == guards.end()) guards.push_back(guard);
  return choice.label() == value;
}

Scope::Scope(std::string_view name) : outer_(building().origin.scope) {
  building().origin.scope = intern(building().graph, scoped(name) + ".");
}

Scope::~Scope() { building().origin.scope = outer_; }

Scope Reference::scope(std::string_view name) { return Scope(name); }

Scope Reference::scope(std::string_view name, std::int64_t index) {
  return Scope(text("{}.{}", name, index));
}

Dim Reference::dim(std::string_view name, Dim low, Dim high, Line line) {
  const OpCall call("dim", line);
  if (peek(low) < 0 || peek(high) > max_elements) {
    call.fail(text("'{}' must lie between 0 and {}", name, max_elements));
  }
  const auto index = recording_.draw(call, size_choice(std::string(name), peek(low), peek(high)));
  Graph& graph = recording_.model.graph;
  graph.sizes.push_back({SizeOp::drawn, intern(graph, name), {}, {}});
  return detail::DimAccess::make(recording_.model.choices[index].integer(),
                                 static_cast<std::int32_t>(graph.sizes.size() - 1));
}

Dim Reference::dim(std::string_view name, Dim computed) {
  Model& model = recording_.model;
  const auto entry = model.computed_sizes.emplace(name, computed).first;
  if (find_choice(model.choices, name) != nullptr || peek(entry->second) != peek(computed)) {
    throw UsageError(text("dim: the name '{}' is already taken", name));
  }
  return computed;
}

Option Reference::flag(std::string_view name, Line line) {
  return option(name, {"false", "true"}, line);
}

Option Reference::option(std::string_view name, const std::vector<std::string>& values, Line line) {
  const OpCall call("option", line);
  return {recording_, recording_.draw(call, option_choice(std::string(name), values))};
}

Tensor Reference::hyper(std::string_view name, double usual, Range range, Line line) {
  const OpCall call("hyper", line);
  if (!std::isfinite(range.high - range.low) || range.low > range.high) {
    call.fail(text("'{}' needs a finite range, from low to high", name));
  }
  recording_.draw(call, real_choice(std::string(name), usual, range.low, range.high));
  const Port* earlier = find_port(recording_.model, name);
  if (earlier != nullptr && earlier->role == Role::hyperparameter) return tensor_at(earlier->node);
  const Tensor leaf = make_input({}, false);
  recording_.declare(call, std::string(name), Role::hyperparameter, leaf);
  return leaf;
}

Tensor Reference::input(std::string_view name, const Shape& shape, Range range, Line line) {
  const OpCall call("input", line);
  const Tensor leaf = make_input(shape, false);
  recording_.declare(call, scoped(name), Role::input, leaf, {}, range);
  return leaf;
}

Tensor Reference::labels(std::string_view name, const Shape& shape, Dim classes, Line line) {
  const OpCall call("labels", line);
  const Tensor leaf = make_input(shape, true);
  node(leaf).extent = classes;
  recording_.declare(call, scoped(name), Role::labels, leaf, {},
                     {0, static_cast<double>(peek(classes) - 1)});
  return leaf;
}

Tensor Reference::param(std::string_view name, const Shape& shape, Range range, Line line) {
  const OpCall call("param", line);
  const Tensor leaf = make_input(shape, false);
  const std::string full_name = scoped(name);
  recording_.declare(call, full_name, Role::parameter, leaf, {}, range);
  recording_.declare_beside(call, full_name, "grad", Role::gradient);
  return leaf;
}

Tensor Reference::requires_grad(Operand input) {
  const OpCall call("requires_grad", input);
  for (const Port& port : recording_.model.ports) {
    if (port.node != node_of(input) || port.role != Role::input) continue;
    recording_.declare_beside(call, std::string(port.name), "grad", Role::gradient);
    return input;
  }
  call.fail("the argument must be a tensor from r.input()");
}

void Reference::loss(Operand value) {
  const OpCall call("loss", value);
  if (value.dim() != 0) {
    call.fail(text("the loss is {}; reduce it to a scalar with sum() or mean()",
                   describe(value.shape())));
  }
  recording_.declare(call, "loss", Role::loss, value);
}

void Reference::output(std::string_view name, Operand value) {
  const OpCall call("output", value);
  recording_.declare(call, scoped(name), Role::output, value);
}

void Reference::optimizer(Optimizer step, Line line) {
  const OpCall call("optimizer", line);
  if (recording_.optimizer) call.fail("a reference can have only one optimizer");
  recording_.optimizer = std::move(step);
  recording_.optimizer_line = line;
}

}  // namespace twinstep
