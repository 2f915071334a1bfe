// A kernel is given the host's copy of its input.
#include "checking.cuh"

__global__ void negate(const float* x, float* out) {
  out[threadIdx.x] = -x[threadIdx.x];  // FAULT: out-of-bounds
}

int main() {
  const auto x = random_values(32);
  DeviceArray<float> out(32);
  negate<<<1, 32>>>(x.data(), out);
  return cudaDeviceSynchronize();
}
