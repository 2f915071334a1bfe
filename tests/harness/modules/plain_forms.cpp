// Every op on the device: forward as a composed call writes it, and backward as an unfused kernel.
#include <twinstep/composed.hpp>

#include "support/functions.hpp"

using namespace twinstep;

TWINSTEP_REFERENCE(any_function, r) {
  std::vector<std::string> names;
  names.reserve(testing::functions.size());
  for (const auto& entry : testing::functions) names.push_back(entry.first);
  testing::Inputs inputs = testing::inputs_of(r);
  const Option chosen = r.option("function", names);
  for (const auto& [name, function] : testing::functions) {
    if (chosen == name) r.output("out", function(inputs));
  }
}

TWINSTEP_KERNEL(any_backward, vjp_of("any_function"))
    .dtypes({f32, f16, bf16})
    .launch({"p*.grad", "out.grad", "p*", "i0", "function", "a", "b", "c"},
            [](Step& s) { s.decline("it has only an unfused form"); });

TWINSTEP_TARGET(plain_forms, "any_function")
    .dtypes({f32, f16, bf16})
    .forward_backward([](Composition& c) {
      DeviceTensor labels;
      testing::Inputs inputs{
          c.dim("a"), c.dim("b"), c.dim("c"),
          [&](const std::string& name, const Shape&, Range) -> Tensor { return c.tensor(name); },
          [&](const Shape&, Dim) -> Tensor { return labels = c.tensor("i0"); }};
      c.tensor("out").assign(testing::functions.at(c.option("function"))(inputs));
      std::vector<DeviceTensor> values, gradients;
      for (const std::string& name : c.params()) {
        values.push_back(c.tensor(name));
        gradients.push_back(c.grad(name));
      }
      any_backward(gradients, c.grad("out"), values, labels, c.option("function"), c.dim("a"),
                   c.dim("b"), c.dim("c"));
    });
