// A per-thread array is sized for heads of 16, and the head has 40 elements.
#include "checking.cuh"

__global__ void rotate(const float* x, float* out, int depth) {
  float head[16];
#pragma unroll 1
  for (int d = 0; d < depth; ++d) head[d] = x[d];  // FAULT: out-of-bounds
  out[threadIdx.x] = head[threadIdx.x];
}

int main() {
  DeviceArray<float> x(random_values(40)), out(16);
  rotate<<<1, 16>>>(x, out, 40);
  return cudaDeviceSynchronize();
}
