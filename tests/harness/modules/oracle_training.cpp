// The losses of the training example, from its reference in fp64.
#include <core/registry.hpp>
#include <oracles/evaluate.hpp>

#include "train_gpt2/recipe.hpp"

#include <cstdio>

using namespace twinstep;

int main(int, char** words) {
  const Model model =
      detail::build_reference({"gpt2", {recipe::choices.begin(), recipe::choices.end()}});
  Arrays state;
  const auto set = [&](const std::string& name, const std::vector<double>& values) {
    state[name] = make_array(f64, shape_of(model, *find_port(model, name)), values);
  };
  for (const Port& port : model.ports) {
    const Extents shape = shape_of(model, port);
    if (port.role == Role::parameter)
      set(port.name, recipe::first_values(port.name, std::ssize(shape), element_count(shape)));
    if (port.role == Role::state) set(port.name, std::vector<double>(element_count(shape)));
    if (port.role == Role::hyperparameter)
      set(port.name, {find_choice(model.choices, port.name)->value});
  }
  for (int step = 1; step <= std::stoi(words[1]); ++step) {
    set("step", {static_cast<double>(step)});
    set("tokens", recipe::windows(step, 0));
    set("labels", recipe::windows(step, 1));
    for (auto& [name, values] : evaluate(make_stage(model, CallKind::step), state))
      state[name] = values;
    std::printf("step %d: loss %.5f\n", step, to_doubles(state.at("loss")).front());
  }
}
