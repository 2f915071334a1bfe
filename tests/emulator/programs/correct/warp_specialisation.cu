// A producer warp and two consumer warps, handing over a double buffer at named barriers.
#include "checking.cuh"

constexpr int width = 64, rounds = 9, threads = 96;

__device__ void arrive(int id) {
  asm volatile("bar.arrive %0, %1;" ::"r"(id), "n"(threads) : "memory");
}
__device__ void wait(int id) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "n"(threads) : "memory");
}

__global__ void column_sums(const float* in, float* out) {
  constexpr int full = 1, empty = 3;
  __shared__ float buffers[2][width];
  if (threadIdx.x < 32) {
    for (int round = 0; round < rounds; ++round) {
      if (round >= 2) wait(empty + round % 2);
      for (int i = threadIdx.x; i < width; i += 32) buffers[round % 2][i] = in[round * width + i];
      arrive(full + round % 2);
    }
  } else {
    float sum = 0;
    for (int round = 0; round < rounds; ++round) {
      wait(full + round % 2);
      sum += buffers[round % 2][threadIdx.x - 32];
      if (round + 2 < rounds) arrive(empty + round % 2);
    }
    out[threadIdx.x - 32] = sum;
  }
}

int main() {
  const auto in = random_values(rounds * width);
  DeviceArray<float> device_in(in), out(width);
  column_sums<<<1, threads>>>(device_in, out);
  std::vector<double> expected(width);
  for (size_t i = 0; i < in.size(); ++i) expected[i % width] += in[i];
  expect_near("out", out.to_host(), expected, 1e-5);
}
