// The second stage adds 32 warps' sums, though the block has only four warps.
#include "checking.cuh"

__global__ void reduce(const float* x, float* total) {
  __shared__ float warp_sums[32];
  const float sum = warp_sum(x[threadIdx.x]);
  if (threadIdx.x % 32 == 0) warp_sums[threadIdx.x / 32] = sum;
  __syncthreads();
  const float mine = warp_sums[threadIdx.x % 32];  // FAULT: uninitialized
  const float all = warp_sum(mine);
  if (threadIdx.x == 0) *total = all;
}

int main() {
  DeviceArray<float> x(random_values(128)), total(1);
  reduce<<<1, 128>>>(x, total);
  total.to_host();
}
