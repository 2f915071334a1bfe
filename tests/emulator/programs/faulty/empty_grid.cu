// Rounding the number of blocks down gives none for a small input.
#include "checking.cuh"

__global__ void clear(float* x) { x[blockIdx.x * 256 + threadIdx.x] = 0; }

int main() {
  DeviceArray<float> x(100);
  clear<<<100 / 256, 256>>>(x);  // FAULT: launch
  clear<<<1, 100>>>(x);
}
