// The wait leaves one group in flight, and that is the group whose data is read.
#include <cuda_pipeline_primitives.h>

#include "checking.cuh"

__global__ void second_row(const float* x, float* out) {
  __shared__ float stages[2][32];
  stages[1][threadIdx.x] = 0;
  for (int stage = 0; stage < 2; ++stage) {
    const float* from = x + stage * 32 + threadIdx.x;
    __pipeline_memcpy_async(&stages[stage][threadIdx.x], from, sizeof(float));  // FAULT: race
    __pipeline_commit();
  }
  __pipeline_wait_prior(1);
  out[threadIdx.x] = stages[1][threadIdx.x];
  __pipeline_wait_prior(0);
}

int main() {
  DeviceArray<float> x(random_values(64)), out(32);
  second_row<<<1, 32>>>(x, out);
  out.to_host();
}
