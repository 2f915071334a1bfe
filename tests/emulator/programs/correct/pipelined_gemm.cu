// A three-stage GEMM in inline PTX: cp.async into swizzled tiles, ldmatrix, mma.
// VARIANT sm_90: -arch=compute_90
#include <cuda_fp16.h>

#include "checking.cuh"

constexpr int tile = 32, stages = 3;

/// The 16-byte chunks of a row are permuted, to spread them over the banks.
__device__ unsigned address_in(const half* matrix, int row, int chunk) {
  return __cvta_generic_to_shared(matrix + row * tile + (chunk ^ (row / 2 % 4)) * 8);
}

__device__ void copy_or_zero(unsigned to, const half* from, bool valid) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
               "r"(valid ? 16 : 0));
}

__global__ void __launch_bounds__(128)
    gemm(const half* a, const half* b, float* c, int m, int n, int k) {
  __shared__ alignas(128) half a_tiles[stages][tile * tile], b_tiles[stages][tile * tile];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const int top = blockIdx.y * tile, left = blockIdx.x * tile, steps = k / tile;
  const auto prefetch = [&](int step) {
    const int row = threadIdx.x / 4, chunk = threadIdx.x % 4;
    if (step < steps) {
      copy_or_zero(address_in(a_tiles[step % stages], row, chunk),
                   a + (top + row) * k + step * tile + chunk * 8, top + row < m);
      copy_or_zero(address_in(b_tiles[step % stages], row, chunk),
                   b + (step * tile + row) * n + left + chunk * 8, true);
    }
    asm volatile("cp.async.commit_group;");
  };
  for (int step = 0; step < stages - 1; ++step) prefetch(step);

  float sums[2][4] = {};
  for (int step = 0; step < steps; ++step) {
    asm volatile("cp.async.wait_group %0;" ::"n"(stages - 2));
    __syncthreads();
    prefetch(step + stages - 1);
    for (int p = 0; p < 2; ++p) {
      unsigned x[4], y[4];
      asm volatile(
          "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
          : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
          : "r"(address_in(a_tiles[step % stages], warp / 2 * 16 + lane % 16, p * 2 + lane / 16)));
      asm volatile(
          "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
          : "=r"(y[0]), "=r"(y[1]), "=r"(y[2]), "=r"(y[3])
          : "r"(address_in(b_tiles[step % stages], p * 16 + lane % 16, warp % 2 * 2 + lane / 16)));
      for (int j = 0; j < 2; ++j) {
        asm volatile(
            "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
            "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
            : "+f"(sums[j][0]), "+f"(sums[j][1]), "+f"(sums[j][2]), "+f"(sums[j][3])
            : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[2 * j]), "r"(y[2 * j + 1]));
      }
    }
  }
  for (int j = 0; j < 2; ++j) {
    for (int e = 0; e < 4; ++e) {
      const int row = top + warp / 2 * 16 + lane / 4 + e / 2 * 8;
      if (row < m) c[row * n + left + warp % 2 * 16 + j * 8 + lane % 4 * 2 + e % 2] = sums[j][e];
    }
  }
}

int main() {
  const int m = 50, n = 64, k = 192;
  const auto a = random_values<half>(m * k), b = random_values<half>(k * n);
  DeviceArray<half> device_a(a), device_b(b);
  DeviceArray<float> c(m * n);
  gemm<<<dim3(n / tile, ceil_div(m, tile)), 128>>>(device_a, device_b, c, m, n, k);
  expect_near("c", c.to_host(), host_matmul(a, b, m, n, k), 1e-4);
}
