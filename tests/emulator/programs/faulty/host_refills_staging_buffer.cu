// The next batch is written into a staging buffer that the last copy may still be reading.
#include "checking.cuh"

int main() {
  DeviceArray<int> batches(2);
  int* staging;
  CHECK(cudaMallocHost(&staging, sizeof(int)));
  for (int step = 0; step < 2; ++step) {
    *staging = step;                                                                // FAULT: race
    cudaMemcpyAsync(batches + step, staging, sizeof(int), cudaMemcpyHostToDevice);  // FAULT: race
  }
  return cudaDeviceSynchronize();
}
