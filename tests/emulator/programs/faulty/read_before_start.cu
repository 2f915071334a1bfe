// A difference with the previous element, which the first thread does not have.
// SAYS: read_before_start.cu:14
#include "checking.cuh"

__global__ void differences(const float* x, float* out) {
  const int i = threadIdx.x;
  const float previous = x[i - 1];  // FAULT: out-of-bounds
  out[i] = x[i] - previous;
}

int main() {
  DeviceArray<float> out(64);
  float* x;
  CHECK(cudaMalloc(&x, 64 * sizeof(float)));
  CHECK(cudaMemset(x, 0, 64 * sizeof(float)));
  differences<<<1, 64>>>(x, out);
  return cudaDeviceSynchronize();
}
