// The mask is 16 bits long, and all 32 lanes use it.
#include "checking.cuh"

__global__ void broadcast(float* x) {
  x[threadIdx.x] = __shfl_sync(0xFFFF, x[threadIdx.x], 0);  // FAULT: barrier
}

int main() {
  DeviceArray<float> x(random_values(32));
  broadcast<<<1, 32>>>(x);
  return cudaDeviceSynchronize();
}
