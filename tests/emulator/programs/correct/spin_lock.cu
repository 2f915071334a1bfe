// A lock made of atomics and fences, contended within warps and between blocks.
#include "checking.cuh"

__global__ void append(int* lock, int* size, int* list) {
  if (threadIdx.x % 5 != 0) return;
  while (atomicCAS(lock, 0, 1) != 0) {
  }
  __threadfence();
  list[*size] = blockIdx.x * blockDim.x + threadIdx.x;
  *size += 1;
  __threadfence();
  atomicExch(lock, 0);
}

int main() {
  const int blocks = 4, threads = 60, entries = blocks * threads / 5;
  DeviceArray<int> lock(1), size(1), list(entries);
  lock.zero();
  size.zero();
  append<<<blocks, threads>>>(lock, size, list);
  EXPECT(size.to_host()[0] == entries);
  std::vector<int> seen(entries);
  for (int id : list.to_host()) ++seen.at(id / 5);
  EXPECT(seen == std::vector<int>(entries, 1));
}
