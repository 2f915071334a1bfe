// Tensor cores through wmma, in half, bfloat16, tf32 and int8, and in all three tile shapes.
// VARIANT sm_90: -arch=compute_90
#include <cuda_bf16.h>
#include <mma.h>

#include "checking.cuh"

using namespace nvcuda;
constexpr int m = 64, n = 32, k = 48;

template <typename Stored, typename Element, typename Sum, int M, int N, int K>
__global__ void gemm(const Stored* a, const Stored* b_transposed, Sum* c) {
  wmma::fragment<wmma::matrix_a, M, N, K, Element, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, M, N, K, Element, wmma::col_major> right;
  wmma::fragment<wmma::accumulator, M, N, K, Sum> sum;
  wmma::fill_fragment(sum, 0);
  const int row = blockIdx.y * M, column = blockIdx.x * N;
  for (int p = 0; p < k; p += K) {
    wmma::load_matrix_sync(left, a + row * k + p, k);
    wmma::load_matrix_sync(right, b_transposed + column * k + p, k);
    if constexpr (K == 8) {
      for (float& x : left.x) x = wmma::__float_to_tf32(x);
      for (float& x : right.x) x = wmma::__float_to_tf32(x);
    }
    wmma::mma_sync(sum, left, right, sum);
  }
  for (int i = 0; i < sum.num_elements; ++i) sum.x[i] *= 2;
  wmma::store_matrix_sync(c + row * n + column, sum, n, wmma::mem_row_major);
}

template <typename Stored, typename Element, typename Sum, int M, int N, int K>
void check(const char* name, float scale, double tolerance) {
  const auto a = random_values<Stored>(m * k, scale), b = random_values<Stored>(k * n, scale);
  std::vector<Stored> b_transposed(k * n);
  for (int i = 0; i < k * n; ++i) b_transposed[i % n * k + i / n] = b[i];
  DeviceArray<Stored> device_a(a), device_b(b_transposed);
  DeviceArray<Sum> c(m * n);
  gemm<Stored, Element, Sum, M, N, K><<<dim3(n / N, m / M), 32>>>(device_a, device_b, c);
  auto expected = host_matmul(a, b, m, n, k);
  for (double& value : expected) value *= 2;
  expect_near(name, c.to_host(), expected, tolerance);
}

int main() {
  check<half, half, float, 16, 16, 16>("half", 1, 1e-5);
  check<half, half, float, 8, 32, 16>("wide half", 1, 1e-5);
  check<__nv_bfloat16, __nv_bfloat16, float, 32, 8, 16>("tall bfloat16", 1, 1e-5);
  check<float, wmma::precision::tf32, float, 16, 16, 8>("tf32", 1, 1e-2);
  check<signed char, signed char, int, 16, 16, 16>("int8", 100, 0);
}
