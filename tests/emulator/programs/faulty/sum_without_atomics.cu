// Every block adds its row to the bias gradient with a plain load and store.
#include "checking.cuh"

__global__ void bias_gradient(const float* upstream, float* gradient) {
  gradient[threadIdx.x] += upstream[blockIdx.x * 32 + threadIdx.x];  // FAULT: race
}

int main() {
  DeviceArray<float> upstream(random_values(4 * 32)), gradient(32);
  gradient.zero();
  bias_gradient<<<4, 32>>>(upstream, gradient);
  return cudaDeviceSynchronize();
}
