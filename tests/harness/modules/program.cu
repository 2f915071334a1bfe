// A whole program for `exec`. Its argument says what it does wrong, or is its exit code.
#include <cstdio>
#include <cstdlib>
#include <string>

__global__ void fill(int* values) {
  values[threadIdx.x] = threadIdx.x;  // line: fill
}

__global__ void collide(int* values) { values[0] = threadIdx.x; }

__global__ void spin(volatile int* values) {
  while (values[0] == 0) values[1] = values[1] + 1;
}

int main(int, char** words) {
  const std::string mode = words[1];
  int* values = nullptr;
  cudaMalloc(&values, 32 * sizeof(int));
  for (int i = 0; i < 3; ++i) fill<<<1, 32>>>(values);
  if (mode == "overrun") fill<<<1, 33>>>(values);
  if (mode == "race") collide<<<1, 64>>>(values);
  if (mode == "spin") spin<<<1, 1>>>(values);
  int last = 0;
  cudaMemcpy(&last, values + 31, sizeof last, cudaMemcpyDeviceToHost);
  cudaDeviceProp properties;
  cudaGetDeviceProperties(&properties, 0);
  std::printf("last %d on sm_%d%d\n", last, properties.major, properties.minor);
  return std::atoi(words[1]);
}
