#include <generators/mutation.hpp>

#include <core/hash.hpp>

#include "draws.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace twinstep {
namespace {

bool is_knob(const Choice& choice) {
  return choice.name.ends_with(".scale") || choice.name.ends_with(".offset");
}

class Mutator {
 public:
  Mutator(Choices choices, std::size_t own, std::uint64_t seed)
      : choices_(std::move(choices)), own_(own), seed_(seed) {}

  Recipe run(const std::vector<Operands>& compared) {
    if (!compared.empty() && below(2) == 0 && steer(compared)) return recipe_of(choices_);
    do {
      // The reference's own choices are few, and decide the most.
      change(choices_[below(own_ > 0 && below(2) == 0 ? own_ : choices_.size())]);
    } while (below(2) == 0);
    const bool reseeds = below(2) == 0;
    for (Choice& choice : choices_) {
      if (reseeds && choice.kind == ChoiceKind::seed) change(choice);
    }
    return recipe_of(choices_);
  }

 private:
  std::uint64_t bits() { return derive(seed_, draws_++); }
  std::uint64_t below(std::uint64_t count) { return bits() % count; }
  double pick(std::initializer_list<double> values) { return values.begin()[below(values.size())]; }

  /// Null if no choice passes the test.
  template <class Test>
  Choice* any_choice(Test test) {
    std::vector<Choice*> found;
    for (Choice& choice : choices_) {
      if (choice.low < choice.high && test(choice)) found.push_back(&choice);
    }
    return found.empty() ? nullptr : found[below(found.size())];
  }

  static bool set(Choice* choice, double value) {
    if (choice == nullptr || !std::isfinite(value)) return false;
    const double allowed = nearest_allowed(*choice, value);
    return std::exchange(choice->value, allowed) != allowed;
  }

  void change(Choice& choice) {
    if (is_knob(choice)) {
      const double size = std::ldexp(pick({1, 1.5}), static_cast<int>(below(20)) - 10);
      set(&choice, below(4) == 0                      ? choice.simplest
                   : choice.name.ends_with(".offset") ? size * pick({1, -1})
                                                      : size);
    } else if (choice.kind == ChoiceKind::size && below(2) == 0) {
      set(&choice, choice.value * pick({1, 1, 1, 2, 0.5}) + pick({-1, 0, 1, 8, 32}));
    } else {
      set(&choice,
          Drawer(bits())(choice, choice.name == "first_step" ? Style::first_step : Style::natural));
    }
  }

  bool steer(const std::vector<Operands>& compared) {
    constexpr int tries = 8;
    for (int tried = 0; tried < tries; ++tried) {
      auto [from, to] = compared[below(compared.size())];
      if (below(2) == 0) std::swap(from, to);
      const auto holds_it = [value = from](const Choice& each) {
        return each.value == value &&
               (each.kind == ChoiceKind::size || (each.kind == ChoiceKind::real && !is_knob(each)));
      };
      Choice* const same = any_choice(holds_it);
      if (same != nullptr && to >= same->low && to <= same->high && below(4) != 0) {
        if (set(same, same->kind == ChoiceKind::size ? to + pick({0, 0, 1, -1})
                                                     : to * pick({1, 1.01, 0.99})))
          return true;
      } else if (from == std::floor(from) && to == std::floor(to) ? steer_size(from, to)
                                                                  : steer_values(from, to)) {
        return true;
      }
    }
    return false;
  }

  /// The operand may be a multiple of a size, or a remainder of one.
  bool steer_size(double from, double to) {
    const bool multiplies = from > 0 && below(2) == 0;
    const auto moved = [&](const Choice& size) {
      return multiplies ? std::ceil(size.value * to / from) : size.value + to - from;
    };
    Choice* const size = any_choice([&](const Choice& each) {
      return each.kind == ChoiceKind::size && (!multiplies || std::fmod(from, each.value) == 0) &&
             moved(each) >= each.low && moved(each) <= each.high;
    });
    return size != nullptr && set(size, moved(*size) + pick({0, 0, 1}));
  }

  bool steer_values(double from, double to) {
    Choice* const knob = any_choice(is_knob);
    if (knob == nullptr) return false;
    const double past = pick({1, 1.1, 2});
    return set(knob, knob->name.ends_with(".scale") ? knob->value * std::abs(to / from) * past
                                                    : knob->value + (to - from) * past);
  }

  Choices choices_;
  std::size_t own_;
  std::uint64_t seed_;
  std::uint64_t draws_ = 0;
};

}  // namespace

Recipe recipe_of(const Choices& choices) {
  Recipe recipe;
  for (const Choice& choice : choices) {
    // Which dtype is the simplest depends on --dtype.
    if (choice.value != choice.simplest || choice.name == "dtype")
      recipe[choice.name] = describe_value(choice);
  }
  return recipe;
}

Recipe mutate(const CaseGenerator& generator, Recipe recipe, const std::vector<Operands>& compared,
              std::uint64_t seed) {
  std::optional<Case> outline = generator.outline(recipe);
  return outline ? Mutator(std::move(outline->choices), outline->model.choices.size(), seed)
                       .run(compared)
                 : recipe;
}

Recipe cross(const Recipe& a, const Recipe& b, std::uint64_t seed) {
  Recipe child;
  for (const Recipe* parent : {&a, &b}) {
    for (const auto& [name, value] : *parent) {
      const bool from_first =
          derive(seed, std::string_view(name).substr(0, name.rfind('.'))) % 2 == 0;
      if (from_first == (parent == &a) || &a == &b) child[name] = value;
    }
  }
  return child;
}

}  // namespace twinstep
