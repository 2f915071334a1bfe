// Each thread moves four elements. The last one steps back to stay inside its row, which fails
// only where the whole row is shorter than four.
#include "planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(bias_silu, r) {
  const Dim rows = r.dim("R", 1, 64);
  const Dim width = r.dim("N", 1, 256);
  const Tensor x = r.input("x", {rows, width});
  r.output("y", silu(x + r.input("bias", {width})));
}

namespace {

template <Version V>
__global__ void add_bias_silu(float* y, const float* x, const float* bias, int width) {
  if (threadIdx.x * 4 >= width) return;
  int first = min(static_cast<int>(threadIdx.x) * 4, width - 4);
  int count = 4;
  if (V == Version::correct && width < 4) first = 0, count = width;
  const int row = blockIdx.x * width;
  // Neighbours may overlap. They then store the same values.
  for (int column = first; column < first + count; ++column) {
    const float z = x[row + column] + bias[column];
    y[row + column] = z / (1 + expf(-z));
  }
}

template <Version V>
void launch(Step& s) {
  add_bias_silu<V><<<s.dim("R"), 64, 0, s.stream()>>>(s.output<float>("y"), s.input<float>("x"),
                                                      s.input<float>("bias"), s.dim("N"));
}

}  // namespace

TWINS(always_four_elements, "bias_silu", .evaluate(launch<V>));
