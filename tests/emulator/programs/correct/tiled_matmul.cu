// Shared-memory tiles over sizes that are no multiple of the tile.
// VARIANT debug: -G
#include "checking.cuh"

constexpr int tile = 16;

__global__ void matmul(const float* a, const float* b, float* c, int m, int n, int k) {
  __shared__ float a_tile[tile][tile], b_tile[tile][tile];
  const int x = threadIdx.x, y = threadIdx.y;
  const int row = blockIdx.y * tile + y, column = blockIdx.x * tile + x;
  float sum = 0;
  for (int start = 0; start < k; start += tile) {
    a_tile[y][x] = row < m && start + x < k ? a[row * k + start + x] : 0;
    b_tile[y][x] = column < n && start + y < k ? b[(start + y) * n + column] : 0;
    __syncthreads();
    for (int p = 0; p < tile; ++p) sum += a_tile[y][p] * b_tile[p][x];
    __syncthreads();
  }
  if (row < m && column < n) c[row * n + column] = sum;
}

int main() {
  const int m = 37, n = 50, k = 45;
  const auto a = random_values(m * k), b = random_values(k * n);
  DeviceArray<float> device_a(a), device_b(b), c(m * n);
  matmul<<<dim3(ceil_div(n, tile), ceil_div(m, tile)), dim3(tile, tile)>>>(device_a, device_b, c, m,
                                                                           n, k);
  expect_near("c", c.to_host(), host_matmul(a, b, m, n, k), 1e-5);
}
