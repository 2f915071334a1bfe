// Partial sums are published by a counter, with no fence before it.
#include "checking.cuh"

__global__ void sum(const float* x, float* partial, unsigned* finished, float* total) {
  const float mine = warp_sum(x[blockIdx.x * 32 + threadIdx.x]);
  if (threadIdx.x != 0) return;
  partial[blockIdx.x] = mine;  // FAULT: race
  if (atomicAdd(finished, 1) != gridDim.x - 1) return;
  float all = 0;
  for (int block = 0; block < gridDim.x; ++block) all += partial[block];  // FAULT: race
  *total = all;
}

int main() {
  DeviceArray<float> x(random_values(6 * 32)), partial(6), total(1);
  DeviceArray<unsigned> finished(1);
  finished.zero();
  sum<<<6, 32>>>(x, partial, finished, total);
  return cudaDeviceSynchronize();
}
