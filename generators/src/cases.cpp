#include <generators/cases.hpp>

#include <core/errors.hpp>
#include <core/hash.hpp>
#include <core/text.hpp>

#include "calls.hpp"
#include "constraints.hpp"

#include <algorithm>
#include <charconv>

namespace twinstep {
namespace {

/// Fresh starts, for pins and constraints that only some draws leave room for.
constexpr int most_attempts = 32;
/// A round settles at least one more choice whose range depends on an earlier one.
constexpr int most_rounds = 64;

/// The reference's choices, and then those that constraints may name besides.
Choices constrained_choices(const Model& model, const Contract& contract) {
  Choices choices = model.choices;
  for (Draw& draw : leading_draws(contract)) choices.push_back(std::move(draw.choice));
  return choices;
}

std::optional<double> pinned(const Pins& pins, const Choice& choice) {
  const auto pin = pins.find(choice.name);
  return pin == pins.end() ? std::nullopt : parse_choice(choice, pin->second);
}

bool keeps_pins(const Pins& pins, const Choices& choices) {
  return std::all_of(choices.begin(), choices.end(), [&](const Choice& choice) {
    return !pins.contains(choice.name) || pinned(pins, choice) == choice.value;
  });
}

struct Drawn {
  Model model;
  Choices choices;
};

/// A reference draws as it goes, so its choices are known only after it has run. This guesses them
/// from the last run, and runs it again until the guess holds.
std::optional<Drawn> draw_model(const CaseSpace& space, const Model& simplest, std::uint64_t seed) {
  const Drawer drawer(seed, 0);
  std::optional<Model> latest;
  Choices wanted;
  for (int round = 0; round < most_rounds; ++round) {
    const Model& model = latest ? *latest : simplest;
    Choices choices = constrained_choices(model, space.contract);
    for (Choice& choice : choices) {
      const Choice* earlier = find_choice(wanted, choice.name);
      choice.value = earlier != nullptr && same_domain(*earlier, choice)
                         ? earlier->value
                         : pinned(space.pins, choice).value_or(drawer(choice));
    }
    if (!Constraints(space.contract, space.facts, model, choices).repair(choices, space.pins, seed))
      return {};
    if (std::equal(model.choices.begin(), model.choices.end(), choices.begin())) {
      return Drawn{std::move(latest).value_or(simplest), std::move(choices)};
    }
    wanted = std::move(choices);
    latest = space.build(values_of(wanted));
  }
  return {};
}

void widen(Choices& known, const Choice& choice) {
  const auto found = std::find_if(known.begin(), known.end(),
                                  [&](const Choice& each) { return each.name == choice.name; });
  if (found == known.end()) return known.push_back(choice);
  found->low = std::min(found->low, choice.low);
  found->high = std::max(found->high, choice.high);
  if (choice.labels.size() > found->labels.size()) found->labels = choice.labels;
}

}  // namespace

CaseGenerator::CaseGenerator(CaseSpace space)
    : space_(std::move(space)), simplest_(space_.build({})) {}

std::optional<Case> CaseGenerator::draw(std::uint64_t seed) const {
  for (int attempt = 0; attempt < most_attempts; ++attempt, seed = derive(seed, "again")) {
    std::optional<Drawn> drawn = draw_model(space_, simplest_, seed);
    if (!drawn) continue;
    const Drawer drawer(seed, count_drawn_tensors(drawn->model));
    for (auto& [choice, style] : trailing_draws(drawn->model, space_.contract)) {
      choice.value = pinned(space_.pins, choice).value_or(drawer(choice, style));
      drawn->choices.push_back(std::move(choice));
    }
    if (keeps_pins(space_.pins, drawn->choices)) {
      return assemble_case(std::move(drawn->model), space_.contract, std::move(drawn->choices));
    }
  }
  return {};
}

std::optional<Case> CaseGenerator::make(const ChoiceValues& wishes) const {
  Model model = space_.build(wishes);
  Choices choices = constrained_choices(model, space_.contract);
  for (Draw& draw : trailing_draws(model, space_.contract))
    choices.push_back(std::move(draw.choice));
  for (Choice& choice : choices) {
    const auto wish = wishes.find(choice.name);
    if (wish != wishes.end()) choice.value = nearest_allowed(choice, wish->second);
  }
  if (!keeps_pins(space_.pins, choices) ||
      Constraints(space_.contract, space_.facts, model, choices).first_broken(choices)) {
    return {};
  }
  return assemble_case(std::move(model), space_.contract, std::move(choices));
}

Survey survey(const CaseSpace& space) {
  // A draw behind three even options is missed once in 600 surveys.
  constexpr int samples = 48;
  CaseSpace unconstrained = space;
  unconstrained.contract.constraints.clear();
  const Model simplest = space.build({});
  std::vector<Drawn> sample{{simplest, constrained_choices(simplest, space.contract)}};
  for (int index = 0; index < samples; ++index) {
    // Every other sample keeps to the constraints, which may lead where free draws seldom go.
    std::optional<Drawn> drawn =
        draw_model(index % 2 == 0 ? unconstrained : space, simplest, index);
    if (drawn) sample.push_back(std::move(*drawn));
  }

  Survey result;
  for (const Drawn& drawn : sample) {
    for (const Choice& choice : drawn.model.choices) widen(result.choices, choice);
  }
  result.reference_choices = result.choices.size();
  std::vector<std::string> names;
  for (const Drawn& drawn : sample) {
    for (const Choice& choice : drawn.choices) widen(result.choices, choice);
    for (const Draw& draw : trailing_draws(drawn.model, space.contract))
      widen(result.choices, draw.choice);
    for (const auto& size : drawn.model.computed_sizes) names.push_back(size.first);
    for (const Port& port : drawn.model.ports) {
      if (std::count(result.tensors.begin(), result.tensors.end(), port.name) == 0) {
        result.tensors.push_back(port.name);
      }
    }
    result.has_optimizer = result.has_optimizer || has_optimizer(drawn.model);
  }

  Choices nameable(result.choices.begin(),
                   result.choices.begin() + static_cast<std::ptrdiff_t>(result.reference_choices));
  for (Draw& draw : leading_draws(space.contract)) nameable.push_back(std::move(draw.choice));
  const Constraints constraints(space.contract, space.facts, simplest, nameable);
  for (const std::string& unknown : constraints.unknown_names()) {
    if (std::count(names.begin(), names.end(), unknown) > 0) continue;
    for (const Choice& choice : nameable) {
      if (choice.kind != ChoiceKind::real) names.push_back(choice.name);
    }
    for (const auto& fact : space.facts) names.push_back(fact.first);
    throw UsageError(
        text("a constraint names '{}', which is no size, option or device property; {}", unknown,
             suggest(unknown, names)));
  }
  return result;
}

std::optional<double> parse_choice(const Choice& choice, std::string_view typed) {
  if (choice.kind == ChoiceKind::option) {
    if (choice.name == "dtype" && parse_dtype(typed)) typed = spell(*parse_dtype(typed));
    if (choice.labels.front() == "false" && (typed == "0" || typed == "1"))
      typed = typed == "1" ? "true" : "false";
    const auto found = std::find(choice.labels.begin(), choice.labels.end(), typed);
    if (found == choice.labels.end()) return {};
    return static_cast<double>(found - choice.labels.begin());
  }
  double value = 0;
  const auto [end, error] = std::from_chars(typed.data(), typed.data() + typed.size(), value);
  if (error != std::errc{} || end != typed.data() + typed.size()) return {};
  if (choice.kind == ChoiceKind::real) value = static_cast<float>(value);
  return nearest_allowed(choice, value) == value ? std::optional(value) : std::nullopt;
}

std::optional<std::string> broken_constraint(const Case& subject, const Contract& contract,
                                             const DeviceFacts& facts) {
  return Constraints(contract, facts, subject.model, subject.choices).first_broken(subject.choices);
}

}  // namespace twinstep
