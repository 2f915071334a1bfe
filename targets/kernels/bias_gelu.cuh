// y = gelu(x + bias), where gelu(z) = z Φ(z) and gelu'(z) = Φ(z) + z φ(z).
#pragma once

#include "common.cuh"

namespace kernels {

__device__ inline float normal_cdf(float z) { return 0.5f * (1.0f + erff(z * 0.70710678f)); }
__device__ inline float gelu(float z) { return z * normal_cdf(z); }
__device__ inline float gelu_slope(float z) {
  return normal_cdf(z) + z * 0.39894228f * expf(-0.5f * z * z);
}

/// Treats the matrix as flat, so that its packs are aligned whatever the width. The thread after
/// the last whole pack takes the tail.
template <class T>
__global__ void bias_gelu_kernel(T* __restrict__ y, const T* __restrict__ x,
                                 const T* __restrict__ bias, int count, int width) {
  const int first = (blockIdx.x * block_size + threadIdx.x) * Pack<T>::count;
  if (first + Pack<T>::count > count) {
    for (int i = first; i < count; ++i) y[i] = T(gelu(float(x[i]) + float(bias[i % width])));
    return;
  }
  Pack<T> pack = Pack<T>::load(x + first);
  int column = first % width;
  for (T& item : pack.items) {
    item = T(gelu(float(item) + float(bias[column])));
    column = column + 1 == width ? 0 : column + 1;
  }
  pack.store(y + first);
}

template <class T>
void bias_gelu(T* y, const T* x, const T* bias, int rows, int width, cudaStream_t stream) {
  const int count = rows * width;
  bias_gelu_kernel<<<blocks_for(count, block_size * Pack<T>::count), block_size, 0, stream>>>(
      y, x, bias, count, width);
}

}  // namespace kernels
