// A bias's gradient: the sum of each column. cuBLASLt's own epilogue for it would round to bf16.
#include "fused/launching.cuh"

namespace fused {
namespace {

constexpr int rows_per_sum = 64;

/// Each lane takes a pack of columns. The warps share the block's rows, and meet in shared memory.
template <class T>
__global__ void bias_backward_kernel(float* d_bias, const T* __restrict__ d_y, int rows,
                                     int width) {
  constexpr int pack = Pack<T>::count;
  __shared__ Pack<float, pack> partial[warps_per_block][warp_size];
  const int warp = threadIdx.x / warp_size;
  const int first_column = blockIdx.y * warp_size * pack;
  const int column = first_column + lane() * pack;
  const int end = min(rows, (blockIdx.x + 1) * rows_per_sum);

  Pack<float, pack> sums{};
  for (int row = blockIdx.x * rows_per_sum + warp; row < end && column < width;
       row += warps_per_block) {
    Pack<T> values = Pack<T>::load(d_y + row * width + column);
    for (int i = 0; i < pack; ++i) sums[i] += float(values[i]);
  }
  partial[warp][lane()] = sums;
  __syncthreads();

  for (int at = threadIdx.x; at < warp_size * pack && first_column + at < width; at += block_size) {
    float total = 0;
    for (auto& of_warp : partial) total += of_warp[at / pack][at % pack];
    atomicAdd(d_bias + first_column + at, total);
  }
}

}  // namespace

TWINSTEP_KERNEL(bias_backward, vjp_of("linear_layer"))
    .dtypes({f32, bf16})
    .multiple_of("Out", 8)
    .accumulates_gradients()
    .rounds_only_outputs()
    .launch({"bias.grad", "y.grad"}, typed([](Step& s, auto zero) {
              using T = decltype(zero);
              const dim3 grid(blocks_for(s.dim("R"), rows_per_sum),
                              blocks_for(s.dim("Out"), warp_size * Pack<T>::count));
              bias_backward_kernel<<<grid, block_size, 0, s.stream()>>>(
                  s.grad<float>("bias"), s.grad<T>("y"), s.dim("R"), s.dim("Out"));
            }));

}  // namespace fused
