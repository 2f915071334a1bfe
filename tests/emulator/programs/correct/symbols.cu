// A stencil with its weights in constant memory, and variables that have initial values.
// VARIANT debug: -G
#include "checking.cuh"

constexpr int radius = 2, threads = 64;

__constant__ float weights[2 * radius + 1];
__constant__ struct {
  char unused;
  double offset;
} settings = {'x', 0.25};
__device__ int calls[2] = {10, 20};
__device__ int* second_call = &calls[1];

__global__ void stencil(const float* in, float* out, int n) {
  __shared__ float window[threads + 2 * radius];
  const int start = blockIdx.x * threads - radius;
  for (int i = threadIdx.x; i < threads + 2 * radius; i += threads) {
    window[i] = in[min(max(start + i, 0), n - 1)];
  }
  __syncthreads();
  float sum = settings.offset;
  for (int tap = 0; tap <= 2 * radius; ++tap) sum += weights[tap] * window[threadIdx.x + tap];
  if (start + radius + threadIdx.x < n) out[start + radius + threadIdx.x] = sum;
  if (threadIdx.x == 0) atomicAdd(second_call, 1);
}

int main() {
  const int n = 300;
  const auto taps = random_values(2 * radius + 1), in = random_values(n);
  DeviceArray<float> device_in(in), out(n);
  CHECK(cudaMemcpyToSymbol(weights, taps.data(), sizeof(weights)));
  stencil<<<ceil_div(n, threads), threads>>>(device_in, out, n);
  std::vector<double> expected(n, 0.25);
  for (int i = 0; i < n; ++i) {
    for (int tap = 0; tap <= 2 * radius; ++tap) {
      expected[i] += taps[tap] * in[min(max(i + tap - radius, 0), n - 1)];
    }
  }
  expect_near("out", out.to_host(), expected, 1e-6);
  int counted[2];
  CHECK(cudaMemcpyFromSymbol(counted, calls, sizeof(counted)));
  EXPECT(counted[0] == 10 && counted[1] == 25);
}
