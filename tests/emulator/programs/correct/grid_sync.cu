// A cooperative launch: Jacobi sweeps with a barrier across the grid between them.
#include <cooperative_groups.h>

#include "checking.cuh"

__global__ void smooth(float* a, float* b, int n, int sweeps) {
  const auto grid = cooperative_groups::this_grid();
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    const float* from = sweep % 2 ? b : a;
    float* to = sweep % 2 ? a : b;
    for (int i = grid.thread_rank(); i < n; i += grid.size()) {
      to[i] = 0.5f * (from[(i + 1) % n] + from[(i + n - 1) % n]);
    }
    grid.sync();
  }
}

int main() {
  int n = 1000, sweeps = 4, blocks_per_sm = 0;
  const auto start = random_values(n);
  DeviceArray<float> a(start), b(n);
  CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks_per_sm, smooth, 64, 0));
  EXPECT(blocks_per_sm > 0);
  float *first = a, *second = b;
  void* arguments[] = {&first, &second, &n, &sweeps};
  CHECK(cudaLaunchCooperativeKernel(smooth, 12, 64, arguments));
  std::vector<double> expected(start.begin(), start.end());
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    const auto from = expected;
    for (int i = 0; i < n; ++i) expected[i] = 0.5 * (from[(i + 1) % n] + from[(i + n - 1) % n]);
  }
  expect_near("a", a.to_host(), expected, 1e-6);
}
