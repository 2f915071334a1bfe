// Blocks publish partial sums through a fence and a counter; the last to arrive adds them up.
// VARIANT debug: -G
#include "checking.cuh"

__device__ unsigned finished_blocks = 0;

__device__ float block_sum(float value) {
  __shared__ float warp_sums[32];
  value = warp_sum(value);
  if (threadIdx.x % 32 == 0) warp_sums[threadIdx.x / 32] = value;
  __syncthreads();
  value = warp_sum(threadIdx.x % 32 < blockDim.x / 32 ? warp_sums[threadIdx.x % 32] : 0.0f);
  __syncthreads();
  return value;
}

__global__ void sum(const float* in, int n, volatile float* partial, float* total) {
  __shared__ bool is_last;
  float value = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    value += in[i];
  }
  value = block_sum(value);
  if (threadIdx.x == 0) {
    partial[blockIdx.x] = value;
    __threadfence();
    is_last = atomicInc(&finished_blocks, gridDim.x) == gridDim.x - 1;
  }
  __syncthreads();
  if (!is_last) return;
  value = block_sum(threadIdx.x < gridDim.x ? partial[threadIdx.x] : 0);
  if (threadIdx.x == 0) {
    *total = value;
    finished_blocks = 0;
  }
}

int main() {
  const int n = 9000, blocks = 23;
  DeviceArray<float> partial(blocks), total(1);
  for (int round = 0; round < 2; ++round) {
    const auto in = random_values(n);
    DeviceArray<float> device_in(in);
    sum<<<blocks, 128>>>(device_in, n, partial, total);
    expect_near("total", total.to_host(), {host_sum(in)}, 1e-4);
  }
}
