// A gradient is accumulated into a buffer that nobody cleared.
// VARIANT debug: -G
#include "checking.cuh"

__global__ void accumulate(const float* upstream, float* gradient) {
  gradient[threadIdx.x] += upstream[threadIdx.x];  // FAULT: uninitialized
}

int main() {
  DeviceArray<float> upstream(random_values(32)), gradient(32);
  accumulate<<<1, 32>>>(upstream, gradient);
  gradient.to_host();
}
