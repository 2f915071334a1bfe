#include "fused/kernels.hpp"

namespace fused {

using namespace twinstep;

void clip_and_update(Composition& c) {
  std::vector<DeviceTensor> all_gradients;
  for (const std::string& name : c.params()) all_gradients.push_back(c.grad(name).view({-1}));
  const DeviceTensor squares = c.empty("squares", {}, f32);
  gradient_squares(squares, all_gradients);

  for (const bool decays : {true, false}) {
    std::vector<DeviceTensor> weights, masters, first, second, gradients;
    for (const std::string& name : c.params()) {
      if ((c.tensor(name).dim() > 1) != decays) continue;
      if (c.dtype() != f32) weights.push_back(c.tensor(name).view({-1}));
      masters.push_back(c.master(name).view({-1}));
      first.push_back(c.state(name, "exp_avg").view({-1}));
      second.push_back(c.state(name, "exp_avg_sq").view({-1}));
      gradients.push_back(c.grad(name).view({-1}));
    }
    const Tensor weight_decay = decays ? c.hyper("weight_decay") : Operand(0.0);
    clipped_adamw(weights, masters, first, second, gradients, squares, c.hyper("max_norm"),
                  c.hyper("lr"), c.hyper("beta1"), c.hyper("beta2"), c.hyper("eps"), weight_decay,
                  c.step_number());
  }
}

}  // namespace fused
