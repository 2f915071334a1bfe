// A warp's lanes exchange values through shared memory with no __syncwarp.
#include "checking.cuh"

__global__ void swap_neighbours(float* x) {
  __shared__ float staged[32];
  staged[threadIdx.x] = x[threadIdx.x];      // FAULT: race
  x[threadIdx.x] = staged[threadIdx.x ^ 1];  // FAULT: race
}

int main() {
  DeviceArray<float> x(random_values(32));
  swap_neighbours<<<1, 32>>>(x);
  return cudaDeviceSynchronize();
}
