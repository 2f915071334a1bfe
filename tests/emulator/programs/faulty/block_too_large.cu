// A thread for each column stops working at 1,025 columns, and nothing checks the launch.
// SAYS: 2048
#include "checking.cuh"

__global__ void clear(float* x) { x[threadIdx.x] = 0; }

int main() {
  DeviceArray<float> x(2048);
  clear<<<1, 2048>>>(x);  // FAULT: launch
  CHECK(cudaDeviceSynchronize());
}
