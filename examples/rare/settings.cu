// Bugs that only a few settings meet.
#include "../planted/planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(shifted_power, r) {
  const Dim count = r.dim("N", 1, 256);
  Tensor y = pow(r.input("x", {count}, {0.25, 4}), r.hyper("p", 2, {0.1, 4}));
  if (r.flag("has_bias")) y = y + r.input("bias", {count});
  const Option after = r.option("after", {"nothing", "relu", "square", "negate"});
  r.output("y", after == "relu"     ? relu(y)
                : after == "square" ? square(y)
                : after == "negate" ? -y
                                    : y);
}

TWINSTEP_REFERENCE(warmed_up_descent, r) {
  r.loss(sum(square(r.param("w", {r.dim("N", 1, 256)}))));
  r.flag("clears_gradients");  // It changes only how a step goes about its work.
  r.optimizer([](Update& update) {
    const Tensor rate =
        update.hyper("lr", 0.1, {0.01, 0.5}) * clamp_max(update.step_number() / 750, 1);
    update.set_param("w", update.param("w") - rate * update.grad("w"));
  });
}

namespace {

enum class After { nothing, relu, square, negate };

__global__ void power(float* y, const float* x, const float* bias, float p, After after,
                      int count) {
  const int i = thread_index();
  if (i >= count) return;
  float value = powf(x[i], p);
  if (bias != nullptr) value += bias[i];
  if (after == After::relu) value = fmaxf(value, 0);
  if (after == After::negate) value = -value;
  if (after == After::square) {
    // The square of a root is taken for x itself, even with a bias between them.
    if (p == 0.5f) {
      y[i] = x[i];
      return;
    }
    value *= value;
  }
  y[i] = value;
}

__global__ void descend(float* w, float* gradient, float lr, int step, bool clears, int count) {
  const int i = thread_index();
  if (i >= count) return;
  const float rate = lr * fminf(step / 750.0f, 1);
  // The end of the warm-up resets the gradients, but too early.
  if (clears && step == 750) gradient[i] = 0;
  w[i] -= rate * gradient[i];
  if (clears) gradient[i] = 0;
}

}  // namespace

TWINSTEP_TARGET("rare/two_options_and_a_value", "shifted_power").evaluate([](Step& s) {
  const std::string after = s.option("after");
  power<<<blocks_for(s.dim("N"), 128), 128, 0, s.stream()>>>(
      s.output<float>("y"), s.input<float>("x"),
      s.flag("has_bias") ? s.input<float>("bias") : nullptr, s.hyper("p"),
      after == "relu"     ? After::relu
      : after == "square" ? After::square
      : after == "negate" ? After::negate
                          : After::nothing,
      s.dim("N"));
});

TWINSTEP_TARGET("rare/one_step", "warmed_up_descent").update([](Step& s) {
  descend<<<blocks_for(s.dim("N"), 128), 128, 0, s.stream()>>>(
      s.param<float>("w"), s.grad<float>("w"), s.hyper("lr"), s.step_number(),
      s.flag("clears_gradients"), s.dim("N"));
});
