// Rows of 6 floats are read 16 bytes at a time, so every other row is misaligned.
#include "checking.cuh"

__global__ void first_four(const float* x, float4* out, int width) {
  const float* row = x + threadIdx.x * width;
  out[threadIdx.x] = *reinterpret_cast<const float4*>(row);  // FAULT: misaligned
}

int main() {
  DeviceArray<float> x(random_values(8 * 6));
  DeviceArray<float4> out(8);
  first_four<<<1, 8>>>(x, out, 6);
  return cudaDeviceSynchronize();
}
