// A barrier does not wait for cp.async, so the tile may not have landed.
#include "checking.cuh"

__global__ void reverse(float* x) {
  __shared__ float tile[64];
  tile[threadIdx.x] = 0;
  __syncthreads();
  const unsigned to = __cvta_generic_to_shared(tile + threadIdx.x);
  const float* from = x + threadIdx.x;
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(from));  // FAULT: race
  asm volatile("cp.async.commit_group;");
  __syncthreads();
  x[64 + threadIdx.x] = tile[63 - threadIdx.x];  // FAULT: race
  asm volatile("cp.async.wait_all;" ::: "memory");
}

int main() {
  DeviceArray<float> x(random_values(128));
  reverse<<<1, 64>>>(x);
  return cudaDeviceSynchronize();
}
