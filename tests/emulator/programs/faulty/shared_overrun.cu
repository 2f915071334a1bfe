// Room for four warps' sums in a block of eight warps. The overrun lands in another shared array.
#include "checking.cuh"

__global__ void reduce(const float* x, float* out) {
  __shared__ float warp_sums[4];
  __shared__ float inputs[256];
  inputs[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  const float sum = warp_sum(inputs[255 - threadIdx.x]);
  if (threadIdx.x % 32 == 0) warp_sums[threadIdx.x / 32] = sum;  // FAULT: out-of-bounds
  __syncthreads();
  if (threadIdx.x < 4) out[threadIdx.x] = warp_sums[threadIdx.x];
}

int main() {
  DeviceArray<float> x(random_values(256)), out(4);
  reduce<<<1, 256>>>(x, out);
  return cudaDeviceSynchronize();
}
