#include "calls.hpp"

#include <core/hash.hpp>

#include "values.hpp"

#include <algorithm>
#include <utility>

namespace twinstep {
namespace {

/// State that is carried wrongly shows by the second step; the third allows for a warm-up.
constexpr int most_steps = 3;

bool runs_backward(const Contract& contract) {
  return offers(contract, CallKind::forward_backward) || offers(contract, CallKind::step);
}

bool runs_update(const Contract& contract) {
  return offers(contract, CallKind::update) || offers(contract, CallKind::step);
}

class Assembler {
 public:
  Assembler(Case& made, const Contract& contract) : case_(made), contract_(contract) {}

  void add_step(std::int64_t index) {
    step_ = index;
    const std::string evaluation = label("evaluate", runs_backward(contract_) ? "never" : "before");
    const bool evaluates = offers(contract_, CallKind::evaluate);
    if (has_optimizer(case_.model)) {
      set(*find_port(case_.model, step_number_name),
          {number("first_step", 1) + static_cast<double>(index)});
    }
    if (evaluates && evaluation == "before") add_call(CallKind::evaluate);
    if (runs_backward(contract_)) add_call(CallKind::forward_backward);
    if (runs_update(contract_)) add_call(CallKind::update);
    if (evaluates && evaluation == "after") add_call(CallKind::evaluate);
  }

  void add_initial_state() {
    seed_ = static_cast<std::uint64_t>(number("seed.state", 0));
    for (const Port& port : case_.model.ports) {
      if (port.role == Role::hyperparameter) set(port, {number(port.name, 0)});
      if (!is_materialized(contract_, case_.model, port, case_.dtype)) continue;
      if (port.role == Role::parameter) set(port, random(port));
      if (port.role == Role::state)
        set(port, number("first_step", 1) > 1 ? random(port) : zeros(port));
      if (port.role == Role::master) {
        // The parameter is the master copy rounded, so it is made again from that.
        const Port& parameter = *find_port(case_.model, port.owner);
        set(port, random(parameter));
        set(parameter, to_doubles(pending_.at(port.name)));
      }
    }
  }

 private:
  void add_call(CallKind kind) {
    seed_ = derive(static_cast<std::uint64_t>(number(batch_seed, 0)) + step_, spell(kind));
    for (const Port& port : case_.model.ports) {
      const bool batch = port.role == Role::input || port.role == Role::labels ||
                         (port.role == Role::upstream && kind == CallKind::forward_backward);
      if (batch && kind != CallKind::update) set(port, random(port));
      if (!is_parameter_gradient(case_.model, port)) continue;
      if (kind == CallKind::update && !runs_backward(contract_)) set(port, random(port));
      if (kind == CallKind::forward_backward && contract_.accumulates_gradients) {
        set(port, label("gradients", "zero") == "zero" ? zeros(port) : random(port));
      }
    }
    case_.calls.push_back({kind, std::exchange(pending_, {})});
  }

  double number(std::string_view name, double otherwise) const {
    const Choice* choice = find_choice(case_.choices, name);
    return choice != nullptr ? choice->value : otherwise;
  }

  std::string label(std::string_view name, const char* otherwise) const {
    const Choice* choice = find_choice(case_.choices, name);
    return choice != nullptr ? choice->label() : otherwise;
  }

  std::vector<double> random(const Port& port) const {
    return make_values(case_.model, port, case_.choices, derive(seed_, port.name));
  }

  std::vector<double> zeros(const Port& port) const {
    return std::vector<double>(element_count(shape_of(case_.model, port)));
  }

  void set(const Port& port, const std::vector<double>& values) {
    pending_[port.name] = make_array(storage_dtype(contract_, case_.model, port, case_.dtype),
                                     shape_of(case_.model, port), values);
  }

  Case& case_;
  const Contract& contract_;
  Arrays pending_;
  std::int64_t step_ = 0;
  std::uint64_t seed_ = 0;
};

}  // namespace

std::vector<Draw> leading_draws(const Contract& contract) {
  std::vector<DType> dtypes = contract.dtypes;
  std::sort(dtypes.begin(), dtypes.end());
  std::vector<std::string> names;
  names.reserve(dtypes.size());
  for (const DType dtype : dtypes) names.emplace_back(spell(dtype));
  return {{option_choice("dtype", names)}, {size_choice("steps", 1, most_steps)}};
}

std::vector<Draw> trailing_draws(const Model& model, const Contract& contract) {
  std::vector<Draw> draws;
  if (runs_update(contract))
    draws.push_back({size_choice("first_step", 1, 1'000'000), Style::first_step});
  if (contract.accumulates_gradients)
    draws.push_back({option_choice("gradients", {"zero", "nonzero"})});
  if (offers(contract, CallKind::evaluate) && runs_backward(contract)) {
    draws.push_back({option_choice("evaluate", {"never", "before", "after"})});
  }
  const bool sets_gradients = contract.accumulates_gradients || !runs_backward(contract);
  for (const Port& port : model.ports) {
    if (port.role == Role::gradient && !(sets_gradients && is_parameter_gradient(model, port)))
      continue;
    if (port.role == Role::state && !runs_update(contract)) continue;
    for (Draw& draw : value_draws(port)) draws.push_back(std::move(draw));
  }
  for (const char* name : {"seed.state", batch_seed, "seed.schedule", "seed.arithmetic"})
    draws.push_back({seed_choice(name)});
  return draws;
}

std::size_t count_drawn_tensors(const Model& model) {
  return std::count_if(model.ports.begin(), model.ports.end(), [](const Port& port) {
    return port.role == Role::input || port.role == Role::parameter || port.role == Role::upstream;
  });
}

Case assemble_case(Model model, const Contract& contract, Choices choices) {
  Case made{std::move(choices), std::move(model), f32, {}, {}};
  const auto chosen = [&](const char* name) -> const Choice& {
    return *find_choice(made.choices, name);
  };
  made.dtype = parse_dtype(chosen("dtype").label()).value_or(f32);
  made.seeds = {static_cast<std::uint64_t>(chosen("seed.schedule").value),
                static_cast<std::uint64_t>(chosen("seed.arithmetic").value)};
  Assembler assembler(made, contract);
  assembler.add_initial_state();
  for (std::int64_t step = 0; step < chosen("steps").integer(); ++step) assembler.add_step(step);
  return made;
}

}  // namespace twinstep
