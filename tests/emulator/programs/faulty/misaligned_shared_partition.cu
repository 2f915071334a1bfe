// Dynamic shared memory holds an odd number of floats, and then doubles.
#include "checking.cuh"

__global__ void widen(const float* x, double* out, int n) {
  extern __shared__ float floats[];
  double* doubles = reinterpret_cast<double*>(floats + n);
  doubles[threadIdx.x] = x[threadIdx.x];  // FAULT: misaligned
  __syncthreads();
  out[threadIdx.x] = doubles[n - 1 - threadIdx.x];
}

int main() {
  DeviceArray<float> x(random_values(7));
  DeviceArray<double> out(7);
  widen<<<1, 7, 7 * 12>>>(x, out, 7);
  return cudaDeviceSynchronize();
}
