// Warp reductions and 16-byte packs. Tensors are stored as T, and all arithmetic is fp32.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <stdexcept>

namespace kernels {

constexpr int warp_size = 32;
constexpr int block_size = 128;
constexpr int warps_per_block = block_size / warp_size;

constexpr int blocks_for(int items, int per_block) { return (items + per_block - 1) / per_block; }

inline void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

__device__ inline int lane() { return threadIdx.x % warp_size; }
/// In kernels that give each row one warp.
__device__ inline int warp_row() { return blockIdx.x * warps_per_block + threadIdx.x / warp_size; }

/// Every lane gets the result.
template <class T>
__device__ T warp_sum(T value) {
  for (int distance = warp_size / 2; distance > 0; distance /= 2)
    value += __shfl_xor_sync(~0U, value, distance);
  return value;
}

__device__ inline float warp_max(float value) {
  for (int distance = warp_size / 2; distance > 0; distance /= 2) {
    value = fmaxf(value, __shfl_xor_sync(~0U, value, distance));
  }
  return value;
}

/// `Count` neighbours that move in one instruction.
template <class T, int Count = 16 / sizeof(T)>
struct alignas(sizeof(T) * Count) Pack {
  static constexpr int count = Count;
  T items[Count];

  __device__ static Pack load(const T* from) { return *reinterpret_cast<const Pack*>(from); }
  __device__ void store(T* to) const { *reinterpret_cast<Pack*>(to) = *this; }
  __device__ T& operator[](int index) { return items[index]; }
};

}  // namespace kernels
