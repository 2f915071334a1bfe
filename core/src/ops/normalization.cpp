// Layer norm and RMS norm. The nodes take (x, eps) and only normalise; weight and bias follow as
// ordinary ops, since correct code may round the normalised value before it applies them.
#include "builder.hpp"

#include <algorithm>

namespace twinstep {
namespace {

using App = const Application&;

enum class Center { no, yes };

struct Normalized {
  Tensor value;
  Tensor inverse_deviation;
};

// A fused kernel may take the statistics from x while it is in registers, and normalise the copy
// that it stored. The two roundings of x then do not cancel.
Normalized normalize(Tensor x, Tensor eps, const Axes& axes, Center center) {
  if (center == Center::no) {
    const Tensor inverse = rsqrt(mean(square(x), axes, true) + eps);
    return {reloaded(x) * inverse, inverse};
  }
  const Tensor average = mean(x, axes, true);
  const Tensor inverse = rsqrt(mean(square(x - average), axes, true) + eps);
  return {(reloaded(x) - average) * inverse, inverse};
}

template <Center C>
Tensor forward(App n) {
  return normalize(n[0], n[1], n.axes, C).value;
}

/// From (g, x, eps): dx = (g - mean(g) - y * mean(g * y)) / deviation, where y is the result.
template <Center C>
Tensor backward(App n) {
  const Tensor g = n[0];
  const auto [y, inverse] = normalize(n[1], n[2], n.axes, C);
  const Tensor centered = C == Center::yes ? reloaded(g) - mean(g, n.axes, true) : reloaded(g);
  return (centered - y * mean(g * y, n.axes, true)) * inverse;
}

constexpr Op layer_norm_backward_op{"layer_norm_backward", 3, Primitive::none, nullptr,
                                    backward<Center::yes>};
constexpr Op rms_norm_backward_op{"rms_norm_backward", 3, Primitive::none, nullptr,
                                  backward<Center::no>};

template <const Op& Backward>
Tensor vjp(App n, Tensor g, int) {
  return add_like(Backward, {g, n[0], n[1]}, n.axes);
}

const Op layer_norm_op{"layer_norm", 2, Primitive::none, vjp<layer_norm_backward_op>,
                       forward<Center::yes>};
const Op rms_norm_op{"rms_norm", 2, Primitive::none, vjp<rms_norm_backward_op>,
                     forward<Center::no>};

Tensor norm(const Op& op, const Operand& x, const Shape& normalized, Tensor weight, Tensor bias,
            Tensor eps) {
  const OpCall call(op.name, x);
  const Shape shape = x.shape();
  Axes axes;
  Shape trailing;
  for (auto axis = shape.size() - std::min(shape.size(), normalized.size()); axis < shape.size();
       ++axis) {
    axes.push_back(static_cast<int>(axis));
    trailing.push_back(shape[axis]);
  }
  if (normalized.empty() || !same_shape(trailing, normalized)) {
    call.fail(text("x is {} but normalized_shape is {}; x must end in those sizes", describe(shape),
                   describe(normalized)));
  }
  for (const auto& [name, affine] : {std::pair{"weight", weight}, {"bias", bias}}) {
    if (affine.defined() && !same_shape(affine.shape(), normalized)) {
      call.fail(text("{} is {} but normalized_shape is {}; they must be equal", name,
                     describe(affine.shape()), describe(normalized)));
    }
  }
  if (eps.dim() != 0) call.fail(text("eps is {}, and must be a scalar", describe(eps.shape())));
  Tensor result = add_like(op, {x, eps.detach()}, axes);
  if (weight.defined()) result = result * weight;
  return bias.defined() ? result + bias : result;
}

}  // namespace

OpFamily normalization_ops() {
  return {&layer_norm_op, &rms_norm_op, &layer_norm_backward_op, &rms_norm_backward_op};
}

Tensor layer_norm(Operand x, const Shape& normalized_shape, Tensor weight, Tensor bias,
                  Operand eps) {
  return norm(layer_norm_op, x, normalized_shape, weight, bias, eps);
}

Tensor rms_norm(Operand x, const Shape& normalized_shape, Tensor weight, Operand eps) {
  return norm(rms_norm_op, x, normalized_shape, weight, {}, eps);
}

}  // namespace twinstep
