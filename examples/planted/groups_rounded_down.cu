// The number of column groups is rounded down, so the columns of a last, partial group are lost.
#include "planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(scaled_columns, r) {
  const Dim rows = r.dim("R", 1, 64);
  const Dim width = r.dim("N", 1, 256);
  const Tensor x = r.input("x", {rows, width});
  r.output("y", x * r.input("gain", {width}));
}

namespace {

constexpr int group = 32;

__global__ void scale_columns(float* y, const float* x, const float* gain, int width) {
  const int column = blockIdx.y * group + threadIdx.x;
  if (column < width)
    y[blockIdx.x * width + column] = x[blockIdx.x * width + column] * gain[column];
}

template <Version V>
void launch(Step& s) {
  const int width = s.dim("N");
  const int groups = V == Version::planted ? max(width / group, 1) : (width + group - 1) / group;
  scale_columns<<<dim3(s.dim("R"), groups), group, 0, s.stream()>>>(
      s.output<float>("y"), s.input<float>("x"), s.input<float>("gain"), width);
}

}  // namespace

TWINS(groups_rounded_down, "scaled_columns", .evaluate(launch<V>));
