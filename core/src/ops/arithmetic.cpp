// Elementwise arithmetic.
#include <core/builder.hpp>

#include <cmath>
#include <numbers>

namespace twinstep {
namespace {

using App = const Application&;

Tensor pow_vjp(App n, Tensor g, int input) {
  // PyTorch defines both as 0 where the formula would give 0 times infinity.
  if (input == 0) return where(n[1] == 0, 0.0, g * (n[1] * pow(n[0], n[1] - 1)));
  return where((n[0] == 0) * (n[1] >= 0), 0.0, g * (n.output * log(n[0])));
}

Tensor maximum_vjp(App n, Tensor g, int input) {
  const Tensor tie = n[0] == n[1];
  return at_kink(
      where(tie, g * 0.5, where(n[input] < n[1 - input], 0.0, g)), [&] { return tie; },
      [&] { return g; });
}

Tensor abs_vjp(App n, Tensor g, int) {
  return at_kink(
      where(n[0] > 0, g, where(n[0] < 0, -g, 0.0)), [&] { return n[0] == 0; }, [&] { return g; });
}

/// The node takes (x, low, high). At a bound, the gradient goes to x.
Tensor clamp_vjp(App n, Tensor g, int input) {
  if (input == 1) return where((n[0] < n[1]) * (n[1] <= n[2]), g, 0.0);
  if (input == 2) return where((n[0] > n[2]) | (n[1] > n[2]), g, 0.0);
  return at_kink(
      where((n[0] >= n[1]) * (n[0] <= n[2]), g, 0.0),
      [&] { return (n[0] == n[1]) + (n[0] == n[2]); }, [] { return Operand(0.0); });
}

const Op add_op{"add", 2, Primitive::add, [](App, Tensor g, int) { return g; }};
const Op subtract_op{"sub", 2, Primitive::subtract,
                     [](App, Tensor g, int input) { return input == 0 ? g : -g; }};
const Op multiply_op{"mul", 2, Primitive::multiply,
                     [](App n, Tensor g, int input) { return g * n[1 - input]; }};
const Op divide_op{"div", 2, Primitive::divide, [](App n, Tensor g, int input) {
                     return input == 0 ? g / n[1] : -g * (n.output / n[1]);
                   }};
const Op pow_op{"pow", 2, Primitive::pow, pow_vjp};
const Op maximum_op{"maximum", 2, Primitive::maximum, maximum_vjp, nullptr, true};
const Op clamp_op{"clamp",
                  3,
                  Primitive::none,
                  clamp_vjp,
                  [](App n) { return minimum(maximum(n[0], n[1]), n[2]); },
                  true};
const Op floor_op{"floor", 1, Primitive::floor};
const Op round_op{"round", 1, Primitive::round};
const Op negate_op{"neg", 1, Primitive::negate, [](App, Tensor g, int) { return -g; }};
const Op abs_op{"abs", 1, Primitive::abs, abs_vjp, nullptr, true};
const Op sqrt_op{"sqrt", 1, Primitive::sqrt,
                 [](App n, Tensor g, int) { return g / (2 * n.output); }};
const Op exp_op{"exp", 1, Primitive::exp, [](App n, Tensor g, int) { return g * n.output; }};
const Op log_op{"log", 1, Primitive::log, [](App n, Tensor g, int) { return g / n[0]; }};
const Op erf_op{"erf", 1, Primitive::erf, [](App n, Tensor g, int) {
                  return g * (2 * std::numbers::inv_sqrtpi * exp(-square(n[0])));
                }};
const Op tanh_op{"tanh", 1, Primitive::tanh,
                 [](App n, Tensor g, int) { return g * (1 - square(n.output)); }};
const Op sigmoid_op{"sigmoid", 1, Primitive::sigmoid,
                    [](App n, Tensor g, int) { return g * n.output * (1 - n.output); }};
const Op sin_op{"sin", 1, Primitive::sin, [](App n, Tensor g, int) { return g * cos(n[0]); }};
const Op cos_op{"cos", 1, Primitive::cos, [](App n, Tensor g, int) { return -g * sin(n[0]); }};

enum class OnIntegers { stay, become_real };

Tensor binary(const Op& op, const Operand& a, const Operand& b, OnIntegers integers) {
  const OpCall call(op.name, a);
  call.need(b);
  const Node& left = node(a);
  const Node& right = node(b);
  return add_node(op, {a, b}, call.broadcast(left.shape, right.shape),
                  integers == OnIntegers::stay && left.integer && right.integer);
}

Tensor unary(const Op& op, const Operand& x, OnIntegers integers = OnIntegers::become_real) {
  const OpCall call(op.name, x);
  const Node& input = node(x);
  return add_node(op, {x}, input.shape, integers == OnIntegers::stay && input.integer);
}

}  // namespace

OpFamily arithmetic_ops() {
  return {&add_op, &subtract_op, &multiply_op, &divide_op, &pow_op,  &maximum_op, &negate_op,
          &abs_op, &sqrt_op,     &exp_op,      &log_op,    &erf_op,  &tanh_op,    &sigmoid_op,
          &sin_op, &cos_op,      &clamp_op,    &floor_op,  &round_op};
}

Tensor operator+(Operand a, Operand b) { return binary(add_op, a, b, OnIntegers::stay); }
Tensor operator-(Operand a, Operand b) { return binary(subtract_op, a, b, OnIntegers::stay); }
Tensor operator*(Operand a, Operand b) { return binary(multiply_op, a, b, OnIntegers::stay); }
Tensor operator/(Operand a, Operand b) { return binary(divide_op, a, b, OnIntegers::become_real); }
Tensor maximum(Operand a, Operand b) { return binary(maximum_op, a, b, OnIntegers::stay); }
Tensor operator-(Operand x) { return unary(negate_op, x, OnIntegers::stay); }
Tensor abs(Operand x) { return unary(abs_op, x, OnIntegers::stay); }
Tensor sqrt(Operand x) { return unary(sqrt_op, x); }
Tensor exp(Operand x) { return unary(exp_op, x); }
Tensor log(Operand x) { return unary(log_op, x); }
Tensor erf(Operand x) { return unary(erf_op, x); }
Tensor tanh(Operand x) { return unary(tanh_op, x); }
Tensor sigmoid(Operand x) { return unary(sigmoid_op, x); }
Tensor sin(Operand x) { return unary(sin_op, x); }
Tensor cos(Operand x) { return unary(cos_op, x); }
Tensor floor(Operand x) { return unary(floor_op, x, OnIntegers::stay); }
Tensor round(Operand x) { return unary(round_op, x, OnIntegers::stay); }

Tensor exact_difference(Tensor a, Tensor b) {
  const Tensor difference = a - b;
  node(difference).number = 1;
  return difference;
}

Tensor log1p(Operand x) {
  const OpCall call("log1p", x);
  return log(in_fp32([&] { return 1 + x; }));
}

Tensor expm1(Operand x) {
  const OpCall call("expm1", x);
  return in_fp32([&] { return exp(x); }) - 1;
}

Tensor clamp(Operand x, Operand low, Operand high) {
  const OpCall call("clamp", x);
  call.need(low);
  call.need(high);
  const Shape shape = call.broadcast(x.shape(), call.broadcast(low.shape(), high.shape()));
  if (node(x).integer) return minimum(maximum(x, low), high);
  return add_node(clamp_op, {x, low, high}, shape);
}

Tensor clamp_min(Operand x, Operand low) {
  return node(x).integer ? maximum(x, low) : clamp(x, low, HUGE_VAL);
}
Tensor clamp_max(Operand x, Operand high) {
  return node(x).integer ? minimum(x, high) : clamp(x, -HUGE_VAL, high);
}

Tensor pow(Operand base, Operand exponent) {
  const OpCall call("pow", base);
  // A whole constant exponent is exact. Noise on it would make a negative base's power NaN.
  Node& power = node(exponent);
  if (power.op->primitive == Primitive::constant && power.number == std::floor(power.number)) {
    power.integer = true;
  }
  return binary(pow_op, base, exponent, OnIntegers::become_real);
}

Tensor minimum(Operand a, Operand b) {
  const OpCall call("minimum", a);
  call.broadcast(a.shape(), b.shape());
  return -maximum(-a, -b);
}

Tensor square(Operand x) {
  const OpCall call("square", x);
  return x * x;
}

Tensor rsqrt(Operand x) {
  const OpCall call("rsqrt", x);
  return 1 / sqrt(x);
}

}  // namespace twinstep
