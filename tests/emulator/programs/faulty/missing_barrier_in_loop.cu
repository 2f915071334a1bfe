// The next tile is loaded while other warps may still be reading this one.
#include "checking.cuh"

__global__ void correlate(const float* x, float* out, int tiles) {
  __shared__ float tile[64];
  float sum = 0;
  for (int t = 0; t < tiles; ++t) {
    tile[threadIdx.x] = x[t * 64 + threadIdx.x];  // FAULT: race
    __syncthreads();
    sum += tile[63 - threadIdx.x];  // FAULT: race
  }
  out[threadIdx.x] = sum;
}

int main() {
  DeviceArray<float> x(random_values(3 * 64)), out(64);
  correlate<<<1, 64>>>(x, out, 3);
  return cudaDeviceSynchronize();
}
