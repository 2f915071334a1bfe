// Finds the largest block that launches by trying: an error that is looked at is no finding.
#include "checking.cuh"

__global__ void __launch_bounds__(256) count_threads(int* count) { atomicAdd(count, 1); }

int main() {
  DeviceArray<int> count(1);
  count.zero();
  int threads = 4096;
  do {
    threads /= 2;
    count_threads<<<1, threads>>>(count);
  } while (cudaGetLastError() != cudaSuccess);
  EXPECT(threads == 256 && count.to_host()[0] == 256);
}
