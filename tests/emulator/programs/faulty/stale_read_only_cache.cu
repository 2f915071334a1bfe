// __ldg may not see what the same kernel wrote, even after a barrier.
#include "checking.cuh"

__global__ void square_and_swap(float* x, float* out) {
  x[threadIdx.x] *= x[threadIdx.x];  // FAULT: race
  __syncthreads();
  out[threadIdx.x] = __ldg(x + (threadIdx.x ^ 1));  // FAULT: race
}

int main() {
  DeviceArray<float> x(random_values(32)), out(32);
  square_and_swap<<<1, 32>>>(x, out);
  return cudaDeviceSynchronize();
}
