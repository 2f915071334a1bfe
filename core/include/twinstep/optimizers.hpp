// Optimizers, with PyTorch's formulas and names of state.
// Each hyperparameter is drawn from a wide range, so that it matters. A target that supports only
// some values narrows them: `adamw().betas(0.9, 0.999).lr({1e-4, 1e-2})`.
#pragma once

#include <twinstep/reference.hpp>

namespace twinstep {

/// What an optimizer reads and writes.
class Update {
 public:
  explicit Update(detail::Recording& recording) : recording_(recording) {}

  /// The names of the parameters, in the order of their declaration.
  std::vector<std::string> params() const;
  /// The value before this step; the master copy, where the target keeps one.
  Tensor param(std::string_view name) const;
  Tensor grad(std::string_view name) const;
  /// State of the parameter's shape, called "NAME.SLOT". It is zero before step 1.
  Tensor state(std::string_view name, std::string_view slot, Range range = Range::any());
  Tensor hyper(std::string_view name, double usual, Range range);
  /// The number of this step, from 1.
  Tensor step_number() const;

  void set_param(std::string_view name, Operand value);
  void set_state(std::string_view name, std::string_view slot, Operand value);

 private:
  detail::Recording& recording_;
};

/// Hyperparameters "lr", "momentum", "dampening" and "weight_decay"; state "momentum_buffer".
/// All but the rate are 0 until they are given, and with no momentum there is no state.
class Sgd {
 public:
  Sgd& lr(Range range) { return lr_ = range, *this; }
  Sgd& momentum(Range range = {0.1, 0.99}) { return momentum_ = range, *this; }
  Sgd& dampening(Range range = {0.0, 0.9}) { return dampening_ = range, *this; }
  Sgd& weight_decay(Range range = {0.0, 0.5}) { return weight_decay_ = range, *this; }
  Sgd& nesterov(bool on = true) { return nesterov_ = on, *this; }
  void operator()(Update& update) const;

 private:
  Range lr_{1e-4, 0.5};
  Range momentum_{0.0};
  Range dampening_{0.0};
  Range weight_decay_{0.0};
  bool nesterov_ = false;
};

/// Hyperparameters "lr", "beta1", "beta2", "eps" and "weight_decay"; state "exp_avg" and
/// "exp_avg_sq".
class AdamW {
 public:
  AdamW& lr(Range range) { return lr_ = range, *this; }
  AdamW& betas(Range first, Range second) { return beta1_ = first, beta2_ = second, *this; }
  AdamW& eps(Range range) { return eps_ = range, *this; }
  AdamW& weight_decay(Range range) { return weight_decay_ = range, *this; }
  void operator()(Update& update) const;

 private:
  Range lr_{1e-4, 0.5};
  Range beta1_{0.5, 0.99};
  Range beta2_{0.5, 0.999};
  Range eps_{1e-8, 0.1};
  Range weight_decay_{0.0, 0.5};
};

inline Sgd sgd() { return {}; }
inline AdamW adamw() { return {}; }

}  // namespace twinstep
