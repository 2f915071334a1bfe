// Builds and evaluates references inside a test's own process.
#pragma once

#include <core/errors.hpp>
#include <core/stage.hpp>
#include <twinstep/twinstep.hpp>

#include <gmock/gmock.h>

#include <random>

namespace twinstep::testing {

using Body = std::function<void(Reference&)>;

inline Model model_of(const Body& body, const ChoiceValues& wishes = {}) {
  static const Body* current = nullptr;
  current = &body;
  return build_model(
      "test", [](Reference& r) { (*current)(r); }, wishes);
}

/// The message of the UsageError that `action` throws.
inline std::string usage_error(const std::function<void()>& action) {
  try {
    action();
  } catch (const UsageError& error) {
    return error.what();
  }
  return "no error";
}

inline Array array_of(Extents shape, const std::vector<double>& values, DType dtype = f64) {
  return make_array(dtype, std::move(shape), values);
}

/// Values for every input of a model, inside its range.
inline Arrays random_inputs(const Model& model, std::uint64_t seed, DType dtype = f64) {
  std::mt19937_64 random(seed);
  Arrays inputs;
  for (const Port& port : model.ports) {
    if (port.role == Role::output || port.role == Role::loss) continue;
    std::vector<double> values(element_count(shape_of(model, port)));
    const bool labels = port.role == Role::labels;
    std::uniform_real_distribution<double> range(port.low.value_or(-1.5),
                                                 port.high.value_or(1.5) + (labels ? 1 : 0));
    for (double& value : values) value = labels ? std::floor(range(random)) : range(random);
    if (port.role == Role::hyperparameter) values[0] = find_choice(model.choices, port.name)->value;
    if (port.role == Role::step_number) values[0] = 3;
    inputs[port.name] = array_of(shape_of(model, port), values, labels ? i32 : dtype);
  }
  return inputs;
}

}  // namespace twinstep::testing
