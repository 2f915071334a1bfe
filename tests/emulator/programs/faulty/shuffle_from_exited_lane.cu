// The lanes past the end return early, and the others still shuffle from them.
#include "checking.cuh"

__global__ void sum(const float* x, int n, float* total) {
  if (threadIdx.x >= n) return;
  float value = x[threadIdx.x];
  for (int offset = 16; offset > 0; offset /= 2) {
    value += __shfl_down_sync(~0u, value, offset);  // FAULT: barrier
  }
  if (threadIdx.x == 0) *total = value;
}

int main() {
  DeviceArray<float> x(random_values(20)), total(1);
  sum<<<1, 32>>>(x, 20, total);
  total.to_host();
}
