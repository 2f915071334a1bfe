// Split-K whose slices take turns at a tile: one thread waits for a semaphore on its block's
// behalf.
#include "checking.cuh"

constexpr int m = 24, n = 16, k = 96, slices = 4, tile_rows = 8;

__global__ void gemm(const float* a, const float* b, float* c, int* turns) {
  const int row = blockIdx.x * tile_rows + threadIdx.y, column = threadIdx.x, slice = blockIdx.z;
  const bool leader = threadIdx.x == 0 && threadIdx.y == 0;
  float sum = 0;
  for (int p = slice * k / slices; p < (slice + 1) * k / slices; ++p) {
    sum += a[row * k + p] * b[p * n + column];
  }
  int turn = -1;
  while (__syncthreads_and(turn != slice)) {
    if (leader) {
      asm volatile("ld.global.acquire.gpu.b32 %0, [%1];"
                   : "=r"(turn)
                   : "l"(turns + blockIdx.x)
                   : "memory");
    }
  }
  c[row * n + column] = slice == 0 ? sum : sum + __ldcg(&c[row * n + column]);
  __syncthreads();
  if (leader) {
    asm volatile("st.global.release.gpu.b32 [%0], %1;" ::"l"(turns + blockIdx.x),
                 "r"((slice + 1) % slices)
                 : "memory");
  }
}

int main() {
  const auto a = random_values(m * k), b = random_values(k * n);
  DeviceArray<float> device_a(a), device_b(b), c(m * n);
  DeviceArray<int> turns(m / tile_rows);
  turns.zero();
  for (int repeat = 0; repeat < 2; ++repeat) {
    gemm<<<dim3(m / tile_rows, 1, slices), dim3(n, tile_rows)>>>(device_a, device_b, c, turns);
  }
  expect_near("c", c.to_host(), host_matmul(a, b, m, n, k), 1e-5);
}
