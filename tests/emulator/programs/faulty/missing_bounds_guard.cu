// The grid is rounded up, and the last block's extra threads are not stopped.
// VARIANT debug: -G
// SAYS: write.* in fill
#include "checking.cuh"

__global__ void fill(float* x, float value) {
  x[blockIdx.x * blockDim.x + threadIdx.x] = value;  // FAULT: out-of-bounds
}

int main() {
  DeviceArray<float> x(1000);
  fill<<<ceil_div(1000, 256), 256>>>(x, 1);
  return cudaDeviceSynchronize();
}
