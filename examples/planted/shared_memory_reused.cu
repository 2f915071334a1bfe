// The block's second reduction writes the shared slots while slower warps still read the first.
#include "planted.cuh"

using namespace twinstep;

namespace {

constexpr int warps = 4;

template <Version V>
__device__ float block_sum(float own) {
  __shared__ float slots[warps];
  own = warp_sum(own);
  if (threadIdx.x % 32 == 0) slots[threadIdx.x / 32] = own;
  __syncthreads();
  float all = 0;
  for (int warp = 0; warp < warps; ++warp) all += slots[warp];
  if (V == Version::correct) __syncthreads();
  return all;
}

template <Version V>
__global__ void normalize_rows(float* y, const float* x, int width) {
  x += blockIdx.x * width;
  float sum = 0, squares = 0;
  for (int i = threadIdx.x; i < width; i += blockDim.x) sum += x[i];
  const float mean = block_sum<V>(sum) / width;
  for (int i = threadIdx.x; i < width; i += blockDim.x) squares += (x[i] - mean) * (x[i] - mean);
  const float inverse = rsqrtf(block_sum<V>(squares) / width + 1e-5f);
  for (int i = threadIdx.x; i < width; i += blockDim.x)
    y[blockIdx.x * width + i] = (x[i] - mean) * inverse;
}

template <Version V>
void launch(Step& s) {
  normalize_rows<V><<<s.dim("R"), 32 * warps, 0, s.stream()>>>(s.output<float>("y"),
                                                               s.input<float>("x"), s.dim("N"));
}

}  // namespace

TWINS(shared_memory_reused, "plain_layer_norm", .evaluate(launch<V>));
