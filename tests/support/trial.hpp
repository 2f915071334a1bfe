#pragma once

#include <oracles/envelope.hpp>
#include <oracles/evaluate.hpp>

#include "support/models.hpp"

#include <algorithm>

namespace twinstep::testing {

using Values = std::vector<double>;

/// Judges an edited copy of a function's exact result.
struct Trial {
  Trial(const Body& body, DType dtype, std::uint64_t seed = 1)
      : precision(dtype),
        model(model_of(body)),
        inputs(random_inputs(model, seed, storage_of(dtype))) {}

  Values exact() const {
    return to_doubles(evaluate(make_stage(model, CallKind::evaluate), inputs).at("y"));
  }
  Array stored(const Values& values) const {
    return array_of(shape_of(model, *find_port(model, "y")), values, storage_of(precision));
  }
  StageVerdict judge_all(const Array& actual) const {
    return judge_call(model, CallKind::evaluate, {}, inputs, {{"y", actual}},
                      {precision, {}, arithmetic});
  }
  OutputVerdict judge(const Values& values) const {
    return judge_all(stored(values)).outputs.at(0);
  }
  OutputVerdict judge_scaled(double factor) const {
    Values values = exact();
    for (double& value : values) value *= factor;
    return judge(values);
  }
  void set(const std::string& name, const std::function<double(double)>& change) {
    Values values = to_doubles(inputs.at(name));
    std::transform(values.begin(), values.end(), values.begin(), change);
    inputs[name] = array_of(inputs[name].shape, values, inputs[name].dtype);
  }

  DType precision;
  Model model;
  Arrays inputs;
  Arithmetic arithmetic;
};

}  // namespace twinstep::testing
