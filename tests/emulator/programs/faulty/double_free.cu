// Two owners free one buffer.
#include "checking.cuh"

int main() {
  float* x;
  CHECK(cudaMalloc(&x, 64));
  float* alias = x;
  CHECK(cudaFree(x));
  cudaFree(alias);  // FAULT: use-after-free
}
