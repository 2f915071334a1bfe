// A result is fetched after its buffer has gone back to the pool.
#include "checking.cuh"

int main() {
  float *x, result;
  CHECK(cudaMallocAsync(&x, sizeof(float), nullptr));
  CHECK(cudaMemsetAsync(x, 0, sizeof(float)));
  CHECK(cudaFreeAsync(x, nullptr));
  cudaMemcpy(&result, x, sizeof(float), cudaMemcpyDeviceToHost);  // FAULT: use-after-free
}
