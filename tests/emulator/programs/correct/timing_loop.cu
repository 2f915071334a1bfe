// A benchmark's surroundings: NVTX ranges, the profiler, occupancy, clocks and timed events.
#include <cuda_profiler_api.h>
#include <nvtx3/nvToolsExt.h>

#include "checking.cuh"

__global__ void increment(int* x, int n) {
  const long long start = clock64();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) ++x[i];
  while (clock64() - start < 200) {
  }
}

int main() {
  const int n = 2000, repeats = 10;
  DeviceArray<int> x(n);
  x.zero();
  int blocks, threads;
  CHECK(cudaOccupancyMaxPotentialBlockSize(&blocks, &threads, increment));
  EXPECT(blocks > 0 && threads % 32 == 0);
  cudaEvent_t start, stop;
  CHECK(cudaEventCreate(&start));
  CHECK(cudaEventCreate(&stop));
  CHECK(cudaProfilerStart());
  nvtxRangePushA("loop");
  CHECK(cudaEventRecord(start));
  for (int i = 0; i < repeats; ++i) increment<<<min(blocks, 2), threads>>>(x, n);
  CHECK(cudaEventRecord(stop));
  CHECK(cudaEventSynchronize(stop));
  nvtxRangePop();
  CHECK(cudaProfilerStop());
  float milliseconds = 0;
  CHECK(cudaEventElapsedTime(&milliseconds, start, stop));
  EXPECT(milliseconds > 0 && x.to_host() == std::vector<int>(n, repeats));
}
