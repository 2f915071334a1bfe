// A lookup table in constant memory is one entry too short.
// SAYS: thresholds
#include "checking.cuh"

__constant__ float thresholds[8] = {1, 2, 3, 4, 5, 6, 7, 8};

__global__ void look_up(float* out) {
  out[threadIdx.x] = thresholds[threadIdx.x];  // FAULT: out-of-bounds
}

int main() {
  DeviceArray<float> out(9);
  look_up<<<1, 9>>>(out);
  return cudaDeviceSynchronize();
}
