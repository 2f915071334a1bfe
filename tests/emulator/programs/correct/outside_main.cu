// A static object that launches kernels before main() starts and after it ends.
// OUTPUT: counted 3
#include "checking.cuh"

__global__ void increment(int* count) { ++*count; }

struct Counter {
  Counter() {
    count.zero();
    increment<<<1, 1>>>(count);
  }
  ~Counter() {
    increment<<<1, 1>>>(count);
    std::printf("counted %d\n", count.to_host()[0]);
  }

  DeviceArray<int> count{1};
} counter;

int main() {
  increment<<<1, 1>>>(counter.count);
  EXPECT(counter.count.to_host()[0] == 2);
}
