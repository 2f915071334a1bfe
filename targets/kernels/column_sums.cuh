// Gradients of parameters that are broadcast over rows.
#pragma once

#include "common.cuh"

namespace kernels {

/// The elements of a matrix as they are.
template <class T>
struct Elements {
  const T* matrix;
  __device__ float operator()(int index, int) const { return float(matrix[index]); }
};

/// A block owns 32 columns, so that loads coalesce and no atomics are needed. Its warps share
/// the rows.
template <class Terms>
__global__ void column_sums_kernel(float* __restrict__ sums, Terms terms, int rows, int width) {
  __shared__ float partial[warps_per_block][warp_size];
  const int column = blockIdx.x * warp_size + lane();
  const int warp = threadIdx.x / warp_size;
  float sum = 0;
  if (column < width) {
    for (int row = warp; row < rows; row += warps_per_block)
      sum += terms(row * width + column, row);
  }
  partial[warp][lane()] = sum;
  __syncthreads();
  if (warp != 0 || column >= width) return;
  for (int other = 1; other < warps_per_block; ++other) sum += partial[other][lane()];
  sums[column] += sum;
}

template <class Terms>
void add_column_sums(float* sums, Terms terms, int rows, int width, cudaStream_t stream) {
  column_sums_kernel<<<blocks_for(width, warp_size), block_size, 0, stream>>>(sums, terms, rows,
                                                                              width);
}

}  // namespace kernels
