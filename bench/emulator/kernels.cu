// The kernels that are timed, written the way that training code usually has them.
#include "sizes.hpp"

namespace {

struct Sum {
  static constexpr float identity = 0;
  __device__ float operator()(float a, float b) const { return a + b; }
};

struct Max {
  static constexpr float identity = -3.4e38F;
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

template <class Combine>
__device__ float reduce_warp(float value, Combine combine) {
  for (int offset = 16; offset > 0; offset /= 2)
    value = combine(value, __shfl_xor_sync(~0U, value, offset));
  return value;
}

template <class Combine>
__device__ float reduce_block(float value, Combine combine) {
  __shared__ float of_warp[32];
  const unsigned lane = threadIdx.x % 32;
  value = reduce_warp(value, combine);
  __syncthreads();
  if (lane == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  return reduce_warp(lane < blockDim.x / 32 ? of_warp[lane] : Combine::identity, combine);
}

}  // namespace

// One block per row.
extern "C" __global__ void layer_norm(float* out, const float* in, const float* weight,
                                      const float* bias, int width) {
  const float* x = in + blockIdx.x * width;
  float sum = 0;
  for (int i = threadIdx.x; i < width; i += blockDim.x) sum += x[i];
  const float mean = reduce_block(sum, Sum()) / width;
  float squares = 0;
  for (int i = threadIdx.x; i < width; i += blockDim.x) squares += (x[i] - mean) * (x[i] - mean);
  const float scale = rsqrtf(reduce_block(squares, Sum()) / width + 1e-5F);
  for (int i = threadIdx.x; i < width; i += blockDim.x)
    out[blockIdx.x * width + i] = (x[i] - mean) * scale * weight[i] + bias[i];
}

// One block per row.
extern "C" __global__ void softmax(float* out, const float* in, int width) {
  const float* x = in + blockIdx.x * width;
  float* y = out + blockIdx.x * width;
  float largest = Max::identity;
  for (int i = threadIdx.x; i < width; i += blockDim.x) largest = fmaxf(largest, x[i]);
  largest = reduce_block(largest, Max());
  float sum = 0;
  for (int i = threadIdx.x; i < width; i += blockDim.x) sum += y[i] = expf(x[i] - largest);
  sum = reduce_block(sum, Sum());
  for (int i = threadIdx.x; i < width; i += blockDim.x) y[i] /= sum;
}

// One thread per element of the product.
extern "C" __global__ void matmul(float* c, const float* a, const float* b, int size) {
  __shared__ float a_tile[tile][tile];
  __shared__ float b_tile[tile][tile];
  const int x = threadIdx.x;
  const int y = threadIdx.y;
  const int row = blockIdx.y * tile + y;
  const int column = blockIdx.x * tile + x;
  float sum = 0;
  for (int start = 0; start < size; start += tile) {
    a_tile[y][x] = row < size && start + x < size ? a[row * size + start + x] : 0;
    b_tile[y][x] = start + y < size && column < size ? b[(start + y) * size + column] : 0;
    __syncthreads();
    for (int k = 0; k < tile; ++k) sum += a_tile[y][k] * b_tile[k][x];
    __syncthreads();
  }
  if (row < size && column < size) c[row * size + column] = sum;
}
