// More than 48 KB of dynamic shared memory needs cudaFuncSetAttribute first.
#include "checking.cuh"

__global__ void stage(float* x) {
  extern __shared__ float staged[];
  staged[threadIdx.x] = x[threadIdx.x];
}

int main() {
  DeviceArray<float> x(random_values(32));
  stage<<<1, 32, 64 * 1024>>>(x);  // FAULT: launch
}
