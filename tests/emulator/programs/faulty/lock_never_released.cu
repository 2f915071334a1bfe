// One path leaves the critical section without unlocking.
#include "checking.cuh"

__global__ void count(int* lock, int* total) {
  while (atomicCAS(lock, 0, 1) != 0) continue;  // FAULT: hang
  __threadfence();
  if (++*total == 2) return;
  __threadfence();
  atomicExch(lock, 0);
}

int main() {
  DeviceArray<int> lock(1), total(1);
  lock.zero();
  total.zero();
  count<<<4, 1>>>(lock, total);
  return cudaDeviceSynchronize();
}
