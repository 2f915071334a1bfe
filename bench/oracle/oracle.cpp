// The oracle's side of `./dev bench oracle`. compare.py holds the same models in PyTorch.
#include <oracles/evaluate.hpp>
#include <twinstep/twinstep.hpp>

#include <benchmark/benchmark.h>

#include <cmath>

namespace {

using namespace twinstep;

Tensor dense(Reference& r, const char* name, Tensor x, Dim outputs) {
  const Scope scope = r.scope(name);
  const Tensor weight = r.param("weight", {outputs, x.size(-1)});
  return linear(x, weight, r.param("bias", {outputs}));
}

Tensor norm(Reference& r, const char* name, Tensor x) {
  const Scope scope = r.scope(name);
  const Tensor weight = r.param("weight", {x.size(-1)});
  return layer_norm(x, {x.size(-1)}, weight, r.param("bias", {x.size(-1)}));
}

void mlp(Reference& r) {
  const Dim batch = r.dim("B", 1, 256);
  const Tensor x = r.input("x", {batch, r.dim("In", 1, 512)});
  const Tensor labels = r.labels("labels", {batch}, 10);
  const Tensor hidden = norm(r, "norm", gelu(dense(r, "up", x, r.dim("Hidden", 1, 1024))));
  r.loss(cross_entropy(dense(r, "down", hidden, 10), labels));
}

void block(Reference& r) {
  const Dim batch = r.dim("B", 2, 2);
  const Dim length = r.dim("T", 16, 16);
  const Dim heads = r.dim("H", 4, 4);
  const Dim size = r.dim("D", 8, 8);
  const Dim width = heads * size;
  Tensor x = r.requires_grad(r.input("x", {batch, length, width}));
  const Tensor qkv = dense(r, "qkv", norm(r, "norm1", x), 3 * width)
                         .view({batch, length, 3, heads, size})
                         .permute({2, 0, 3, 1, 4});
  const Tensor scores = matmul(qkv.select(0, 0), qkv.select(0, 1).transpose(-1, -2)) / sqrt(size);
  const Tensor future = arange(length) > arange(length).unsqueeze(1);
  const Tensor attended =
      matmul(softmax(masked_fill(scores, future, -HUGE_VAL), -1), qkv.select(0, 2));
  x = x + dense(r, "out", attended.transpose(1, 2).reshape({batch, length, width}), width);
  const Tensor hidden = gelu(dense(r, "up", norm(r, "norm2", x), 4 * width), Approximate::tanh);
  r.loss(mean(square(x + dense(r, "down", hidden, width))));
}

void forward_backward(benchmark::State& state, void (*body)(Reference&),
                      const ChoiceValues& sizes) {
  const Model first = build_model("bench", body, sizes);
  Arrays inputs;
  for (const Port& port : first.ports) {
    const Extents shape = shape_of(first, port);
    std::vector<double> values(element_count(shape));
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = port.role == Role::labels
                      ? i % 10
                      : 0.3 * std::sin(0.7 * i * (i % 5 + 1) + port.name.size());
    }
    inputs[port.name] = make_array(f64, shape, values);
  }
  Arrays results;
  while (state.KeepRunning()) {
    results =
        evaluate(make_stage(build_model("bench", body, sizes), CallKind::forward_backward), inputs);
  }
  // So that the comparison can tell that both sides computed the same.
  for (const auto& result : results) {
    for (const double value : to_doubles(result.second))
      state.counters["sum_of_squares"] += value * value;
  }
}

BENCHMARK_CAPTURE(forward_backward, small_mlp, mlp, {{"B", 8}, {"In", 32}, {"Hidden", 64}});
BENCHMARK_CAPTURE(forward_backward, block, block, {});
BENCHMARK_CAPTURE(forward_backward, large_mlp, mlp, {{"B", 256}, {"In", 512}, {"Hidden", 1024}});

}  // namespace
