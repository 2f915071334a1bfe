// One block clears the total that all blocks add to. __syncthreads does not order blocks.
#include "checking.cuh"

__global__ void sum(const float* x, float* total) {
  if (blockIdx.x == 0 && threadIdx.x == 0) *total = 0;  // FAULT: race
  __syncthreads();
  atomicAdd(total, x[blockIdx.x * 32 + threadIdx.x]);  // FAULT: race
}

int main() {
  DeviceArray<float> x(random_values(4 * 32)), total(random_values(1));
  sum<<<4, 32>>>(x, total);
  return cudaDeviceSynchronize();
}
