// Functions that between them use every op with a vjp rule.
#pragma once

#include <twinstep/twinstep.hpp>

#include <cmath>
#include <map>

namespace twinstep::testing {

/// Gives a function its tensors, "p0", "p1" and so on, and "i0". Their shapes have three sizes.
struct Inputs {
  Dim a, b, c;
  std::function<Tensor(const std::string&, const Shape&, Range)> make_real;
  std::function<Tensor(const Shape&, Dim)> labels;
  int count = 0;

  Tensor operator()(const Shape& shape, Range range = Range::any()) {
    return make_real("p" + std::to_string(count++), shape, range);
  }
  Tensor x() { return (*this)({a, b, c}); }
  Tensor positive() { return (*this)({a, b, c}, {0.5, 2}); }
};

inline Inputs inputs_of(Reference& r) {
  return {r.dim("a", 1, 4), r.dim("b", 1, 4), r.dim("c", 1, 5),
          [&r](const std::string& name, const Shape& shape, Range range) {
            return r.param(name, shape, range);
          },
          [&r](const Shape& shape, Dim classes) { return r.labels("i0", shape, classes); }};
}

using Function = Tensor (*)(Inputs&);

inline const std::map<std::string, Function> functions{
    {"add",
     [](Inputs& in) {
       return in.x() + in({in.b, 1});
     }},
    {"subtract", [](Inputs& in) { return in({in.c}) - in.x(); }},
    {"multiply",
     [](Inputs& in) {
       return in({in.a, 1, in.c}) * in({in.b, 1}) * in({});
     }},
    {"divide", [](Inputs& in) { return in({in.c}) / in.positive(); }},
    {"pow", [](Inputs& in) { return pow(in.positive(), in({in.c})) + pow(in.x(), 3.0); }},
    {"extremes", [](Inputs& in) { return maximum(in.x(), in({in.c})) * minimum(in.x(), 0.1); }},
    {"abs", [](Inputs& in) { return -abs(in.x()); }},
    {"roots", [](Inputs& in) { return sqrt(in.positive()) + rsqrt(in.positive()); }},
    {"exp_log", [](Inputs& in) { return exp(in.x()) + log(in.positive()); }},
    {"saturating", [](Inputs& in) { return erf(in.x()) + tanh(in.x()) + sigmoid(in.x()); }},
    {"trigonometry", [](Inputs& in) { return sin(in.x()) * cos(in.x()); }},
    {"where",
     [](Inputs& in) {
       return where(in.labels({in.b, in.c}, 2), in.x(), in({in.c}));
     }},
    {"fan_out",
     [](Inputs& in) {
       const Tensor x = in.x();
       return x * x + x * sum(x);
     }},
    {"sum",
     [](Inputs& in) {
       return sum(in.x(), {0, 2});
     }},
    {"mean", [](Inputs& in) { return mean(in.x(), 1, true); }},
    {"var", [](Inputs& in) { return var(in.x(), -1, 0); }},
    {"amax",
     [](Inputs& in) {
       return amax(in.x(), {1, 2}) * amin(in.x());
     }},
    {"logsumexp",
     [](Inputs& in) {
       return logsumexp(in.x(), {0, -1});
     }},
    {"permute",
     [](Inputs& in) {
       return in.x().permute({2, 0, 1}).reshape({-1, in.b});
     }},
    {"expand",
     [](Inputs& in) {
       return in({in.b, 1}).expand({in.a, -1, in.c});
     }},
    {"narrow",
     [](Inputs& in) {
       return in({in.a, in.b + 2, in.c}).narrow(1, 1, in.b).select(-1, -1);
     }},
    {"matmul",
     [](Inputs& in) {
       return matmul(in({in.a, 1, in.b, in.c}), in({2, in.c, in.a}));
     }},
    {"matmul_transposed",
     [](Inputs& in) {
       return matmul(in.x().transpose(1, 2), in({in.a, 3, in.b}).transpose(1, 2));
     }},
    {"matmul_vectors", [](Inputs& in) { return matmul(in({in.a}), matmul(in.x(), in({in.c}))); }},
    {"linear",
     [](Inputs& in) {
       return linear(in.x(), in({in.a, in.c}), in({in.a}));
     }},
    {"embedding",
     [](Inputs& in) {
       return embedding(in.labels({in.a, 3}, in.b), in({in.b, in.c}));
     }},
    {"clamp", [](Inputs& in) { return clamp(in.x(), in({in.c}) - 1, 0.5); }},
    {"cumsum", [](Inputs& in) { return cumsum(in.x(), 1); }},
    {"cat",
     [](Inputs& in) {
       return cat({in.x(), in({in.a, 2, in.c})}, 1);
     }},
    {"index_add",
     [](Inputs& in) {
       return index_add(in.x(), 1, in.labels({3}, in.b), in({in.a, 3, in.c}));
     }},
    {"topk",
     [](Inputs& in) {
       return topk(in({in.a, in.b + 1}), 2).values;
     }},
    {"softplus", [](Inputs& in) { return softplus(2 * in.x()); }},
    {"binary_cross_entropy",
     [](Inputs& in) { return binary_cross_entropy(in.positive() / 2.5, in.x()); }},
    {"binary_with_logits",
     [](Inputs& in) {
       return binary_cross_entropy_with_logits(in.x(), in.x(), {}, Reduction::none, in({in.c}));
     }},
    {"own_vjp",
     [](Inputs& in) {
       const Tensor x = in.x();
       const Tensor w = in({in.c});
       const Tensor y = with_vjp(exp(x * w), {x, w}, [&](Tensor g) {
         const Tensor inner = g * exp(x * w);
         return std::vector{inner * w, sum(inner * x, {0, 1})};
       });
       return y * y + x;
     }},
    {"relu", [](Inputs& in) { return relu(in.x()); }},
    {"gelu", [](Inputs& in) { return gelu(2 * in.x()); }},
    {"gelu_tanh", [](Inputs& in) { return gelu(2 * in.x(), Approximate::tanh); }},
    {"silu", [](Inputs& in) { return silu(2 * in.x()); }},
    {"softmax",
     [](Inputs& in) {
       return softmax(masked_fill(in.x(), arange(in.b).unsqueeze(1) > 1, -HUGE_VAL), 1);
     }},
    {"attention",
     [](Inputs& in) {
       const Tensor scores = matmul(in.x(), in.x().transpose(1, 2)) / sqrt(in.c);
       const Tensor future = arange(in.b) > arange(in.b).unsqueeze(1);
       return matmul(softmax(masked_fill(scores, future, -HUGE_VAL), -1), in({in.a, in.b, 3}));
     }},
    {"log_softmax", [](Inputs& in) { return log_softmax(in.x(), -1); }},
    {"layer_norm",
     [](Inputs& in) {
       return layer_norm(in.x(), {in.b, in.c}, in({in.b, in.c}), in({in.b, in.c}), 0.01);
     }},
    {"rms_norm", [](Inputs& in) { return rms_norm(in.x(), {in.c}, in({in.c}), 0.01); }},
    {"cross_entropy",
     [](Inputs& in) {
       return cross_entropy(in.x(), in.labels({in.a, in.c}, in.b));
     }},
    {"cross_entropy_ignoring",
     [](Inputs& in) {
       return cross_entropy(in({in.a, in.c}), in.labels({in.a}, in.c),
                            CrossEntropyOptions().ignore_index(0).reduction(Reduction::none));
     }},
};

}  // namespace twinstep::testing
