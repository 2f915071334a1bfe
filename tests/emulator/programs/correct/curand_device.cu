// cuRAND's device API: a published Philox vector, skipping ahead, and moments of the distributions.
#include <curand_kernel.h>

#include "checking.cuh"

constexpr int threads = 64, draws = 64;

__global__ void first_philox_output(uint4* out) {
  curandStatePhilox4_32_10_t state;
  curand_init(0, 0, 0, &state);
  *out = curand4(&state);
}

__global__ void seed_states(curandState* states) {
  curand_init(1234, threadIdx.x % 4, threadIdx.x / 4 * 1000, &states[threadIdx.x]);
}

__global__ void sample(curandState* states, float* uniform, float* normal) {
  curandState state = states[threadIdx.x];
  for (int i = threadIdx.x; i < threads * draws; i += threads) {
    uniform[i] = curand_uniform(&state);
    normal[i] = curand_normal(&state);
  }
  states[threadIdx.x] = state;
}

__global__ void skip_and_step(unsigned* out) {
  curandState skipped, stepped;
  curand_init(7, 0, 100, &skipped);
  curand_init(7, 0, 0, &stepped);
  for (int i = 0; i < 100; ++i) curand(&stepped);
  out[0] = curand(&skipped);
  out[1] = curand(&stepped);
}

int main() {
  DeviceArray<uint4> block(1);
  first_philox_output<<<1, 1>>>(block);
  const uint4 bits = block.to_host()[0];
  EXPECT(bits.x == 0x6627e8d5 && bits.y == 0xe169c58d);
  EXPECT(bits.z == 0xbc57ac4c && bits.w == 0x9b00dbd8);

  DeviceArray<unsigned> pair(2);
  skip_and_step<<<1, 1>>>(pair);
  EXPECT(pair.to_host()[0] == pair.to_host()[1]);

  const int n = threads * draws;
  DeviceArray<curandState> states(threads);
  DeviceArray<float> uniform(n), normal(n);
  seed_states<<<1, threads>>>(states);
  sample<<<1, threads>>>(states, uniform, normal);
  double squares = 0;
  for (float x : normal.to_host()) squares += x * x;
  EXPECT(std::abs(host_sum(uniform.to_host()) / n - 0.5) < 0.03);
  EXPECT(std::abs(host_sum(normal.to_host()) / n) < 0.08 && std::abs(squares / n - 1) < 0.1);
}
