// The two pointers of a copy are swapped.
// SAYS: direction
#include "checking.cuh"

int main() {
  auto values = random_values(100);
  DeviceArray<float> x(values);
  cudaMemcpy(x, values.data(), x.bytes(), cudaMemcpyDeviceToHost);  // FAULT: out-of-bounds
}
