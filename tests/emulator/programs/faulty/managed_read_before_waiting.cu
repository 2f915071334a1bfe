// The host reads a result in managed memory straight after the launch.
#include "checking.cuh"

__global__ void answer(int* out) {
  *out = 42;  // FAULT: race
}

int main() {
  int* out;
  CHECK(cudaMallocManaged(&out, sizeof(int)));
  answer<<<1, 1>>>(out);
  std::printf("%d\n", *out);  // FAULT: race
  return cudaDeviceSynchronize();
}
