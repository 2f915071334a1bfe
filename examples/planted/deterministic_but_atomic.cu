// The deterministic mode adds the weight's parts in order, but still adds the bias's atomically.
#include "planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(scale_and_shift, r) {
  const Dim width = r.dim("N", 1, 64);
  const Tensor x = r.input("x", {r.dim("R", 1, 128), width});
  const Tensor w = r.param("w", {width});
  r.output("y", x * w + r.param("b", {width}));
}

namespace {

constexpr int rows_per_block = 8;

/// `parts` holds each block's sums for the weight, and then those for the bias.
template <Version V>
__global__ void affine_both_ways(float* y, float2* parts, float* d_b, const float* x,
                                 const float* w, const float* b, const float* d_y, int rows) {
  float2 sums{0, 0};
  for (int row = blockIdx.x * rows_per_block; row < min(rows, (blockIdx.x + 1) * rows_per_block);
       ++row) {
    const int i = row * blockDim.x + threadIdx.x;
    y[i] = x[i] * w[threadIdx.x] + b[threadIdx.x];
    sums = {sums.x + d_y[i] * x[i], sums.y + d_y[i]};
  }
  if (V == Version::planted) atomicAdd(&d_b[threadIdx.x], sums.y);
  parts[thread_index()] = sums;
}

template <Version V>
__global__ void add_parts(float* d_w, float* d_b, const float2* parts, int count) {
  float2 sums{0, 0};
  for (int part = 0; part < count; ++part) {
    const float2 own = parts[part * blockDim.x + threadIdx.x];
    sums = {sums.x + own.x, sums.y + own.y};
  }
  d_w[threadIdx.x] = sums.x;
  if (V == Version::correct) d_b[threadIdx.x] = sums.y;
}

template <Version V>
void launch(Step& s) {
  const int width = s.dim("N"), blocks = blocks_for(s.dim("R"), rows_per_block);
  float2* parts = s.workspace<float2>("parts", blocks * width);
  float* d_b = s.grad<float>("b");
  cudaMemsetAsync(d_b, 0, width * sizeof(float), s.stream());
  affine_both_ways<V><<<blocks, width, 0, s.stream()>>>(
      s.output<float>("y"), parts, d_b, s.input<float>("x"), s.param<float>("w"),
      s.param<float>("b"), s.grad<float>("y"), s.dim("R"));
  add_parts<V><<<1, width, 0, s.stream()>>>(s.grad<float>("w"), d_b, parts, blocks);
}

}  // namespace

TWINS(deterministic_but_atomic, "scale_and_shift", .deterministic().forward_backward(launch<V>));
