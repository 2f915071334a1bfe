// Stream-K: each block takes an equal stretch of all tiles' sums. The block that starts a tile
// finishes it, from partial sums that later blocks publish behind a fence and a volatile flag.
#include "checking.cuh"

constexpr int m = 7, n = 64, k = 50, blocks = 10, share = m * k / blocks;

__global__ void gemm(const float* a, const float* b, float* c, float* partial,
                     volatile int* ready) {
  const int column = threadIdx.x, end = (blockIdx.x + 1) * share;
  for (int at = blockIdx.x * share; at < end;) {
    const int row = at / k;
    const bool owner = at % k == 0;
    float sum = 0;
    for (; at < min(end, (row + 1) * k); ++at) sum += a[at] * b[at % k * n + column];
    if (!owner) {
      partial[blockIdx.x * n + column] = sum;
      __threadfence();
      __syncthreads();
      if (column == 0) ready[blockIdx.x] = 1;
      continue;
    }
    for (int peer = blockIdx.x + 1; peer * share < (row + 1) * k; ++peer) {
      if (column == 0) {
        while (ready[peer] == 0) {
        }
        __threadfence();
      }
      __syncthreads();
      sum += partial[peer * n + column];
    }
    c[row * n + column] = sum;
  }
}

int main() {
  const auto a = random_values(m * k), b = random_values(k * n);
  DeviceArray<float> device_a(a), device_b(b), c(m * n), partial(blocks * n);
  DeviceArray<int> ready(blocks);
  ready.zero();
  gemm<<<blocks, n>>>(device_a, device_b, c, partial, ready);
  expect_near("c", c.to_host(), host_matmul(a, b, m, n, k), 1e-5);
}
