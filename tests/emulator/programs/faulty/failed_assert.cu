// A token is outside the vocabulary, and the kernel says so.
#include <cassert>

#include "checking.cuh"

__global__ void validate(const int* ids, int vocabulary) {
  assert(ids[threadIdx.x] < vocabulary);  // FAULT: crash
}

int main() {
  DeviceArray<int> ids(std::vector<int>{1, 50, 3});
  validate<<<1, 3>>>(ids, 50);
  EXPECT(cudaDeviceSynchronize() == cudaErrorAssert);
}
