// Warps read each other's shared memory with no barrier in between.
// VARIANT debug: -G
#include "checking.cuh"

__global__ void reverse(float* x) {
  __shared__ float staged[128];
  staged[threadIdx.x] = 0;
  __syncthreads();
  staged[threadIdx.x] = x[threadIdx.x];        // FAULT: race
  x[threadIdx.x] = staged[127 - threadIdx.x];  // FAULT: race
}

int main() {
  DeviceArray<float> x(random_values(128));
  reverse<<<1, 128>>>(x);
  return cudaDeviceSynchronize();
}
