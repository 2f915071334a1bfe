// A pointer outlives the buffer that owned it, and a new buffer of the same size is made.
#include "checking.cuh"

__global__ void clear(float* x) {
  x[threadIdx.x] = 0;  // FAULT: use-after-free
}

int main() {
  float* workspace = DeviceArray<float>(32).get();
  DeviceArray<float> other(32);
  clear<<<1, 32>>>(workspace);
  return cudaDeviceSynchronize();
}
