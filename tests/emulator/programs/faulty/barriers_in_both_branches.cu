// The threads of a block meet at two different __syncthreads() calls.
// BUILD: -G
#include "checking.cuh"

__global__ void exchange(float* x) {
  __shared__ float staged[32];
  if (threadIdx.x < 32) {
    staged[threadIdx.x] = x[threadIdx.x];
    __syncthreads();  // FAULT: barrier
  } else {
    __syncthreads();  // FAULT: barrier
    x[threadIdx.x] = staged[threadIdx.x - 32];
  }
}

int main() {
  DeviceArray<float> x(random_values(64));
  exchange<<<1, 64>>>(x);
  return cudaDeviceSynchronize();
}
