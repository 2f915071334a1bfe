// The buffer was allocated for halves and is filled with floats.
#include "checking.cuh"

int main() {
  const auto values = random_values(100);
  DeviceArray<short> x(100);
  cudaMemcpy(x, values.data(), 400, cudaMemcpyHostToDevice);  // FAULT: out-of-bounds
}
