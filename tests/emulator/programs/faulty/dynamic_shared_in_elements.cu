// The launch gives the size of dynamic shared memory in elements, not bytes.
#include "checking.cuh"

__global__ void reverse(float* x) {
  extern __shared__ float staged[];
  staged[threadIdx.x] = x[threadIdx.x];  // FAULT: out-of-bounds
  __syncthreads();
  x[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
}

int main() {
  DeviceArray<float> x(random_values(64));
  reverse<<<1, 64, 64>>>(x);
  return cudaDeviceSynchronize();
}
