// The loss is printed from pinned memory while its copy may still be on its way.
#include "checking.cuh"

int main() {
  DeviceArray<float> loss(random_values(1));
  float* pinned;
  CHECK(cudaMallocHost(&pinned, sizeof(float)));
  cudaMemcpyAsync(pinned, loss, sizeof(float), cudaMemcpyDeviceToHost);  // FAULT: race
  std::printf("loss %f\n", *pinned);                                     // FAULT: race
  return cudaDeviceSynchronize();
}
