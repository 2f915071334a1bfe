// Dynamic shared memory, with the last steps ordered by __syncwarp alone.
// VARIANT debug: -G
#include "checking.cuh"

__global__ void reduce(const float* in, float* out, int n) {
  extern __shared__ float partial[];
  const int t = threadIdx.x, i = blockIdx.x * blockDim.x * 2 + t;
  partial[t] = (i < n ? in[i] : 0) + (i + blockDim.x < n ? in[i + blockDim.x] : 0);
  __syncthreads();
  for (int stride = blockDim.x / 2; stride >= 32; stride /= 2) {
    if (t < stride) partial[t] += partial[t + stride];
    __syncthreads();
  }
  if (t >= 32) return;
  float value = partial[t];
  for (int stride = 16; stride > 0; stride /= 2) {
    value += partial[t ^ stride];
    __syncwarp();
    partial[t] = value;
    __syncwarp();
  }
  if (t == 0) out[blockIdx.x] = value;
}

int main() {
  const int n = 5001, threads = 128, blocks = ceil_div(n, 2 * threads);
  const auto in = random_values(n);
  DeviceArray<float> device_in(in), partial(blocks), total(1);
  reduce<<<blocks, threads, threads * sizeof(float)>>>(device_in, partial, n);
  reduce<<<1, threads, threads * sizeof(float)>>>(partial, total, blocks);
  expect_near("total", total.to_host(), {host_sum(in)}, 1e-4);
}
