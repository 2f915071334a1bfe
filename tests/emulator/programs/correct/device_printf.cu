// printf and a passing assert in a kernel.
// OUTPUT: thread 3 of grid: -7 2.50 0x1f 12345678901 z
#include <cassert>

#include "checking.cuh"

__global__ void speak(int value, int* printed) {
  assert(value < 0);
  if (threadIdx.x != 3) return;
  *printed = printf("thread %u of %s: %d %.2f %#x %lld %c\n", threadIdx.x, "grid", value, 2.5f, 31,
                    12345678901LL, 'z');
}

int main() {
  DeviceArray<int> printed(1);
  speak<<<1, 8>>>(-7, printed);
  EXPECT(printed.to_host()[0] == 7);  // On the device, printf returns its number of arguments.
}
