// A GEMM that is large enough to be shared out among threads, on integers that it must get exactly.
// LINK: cublas
#include <cublas_v2.h>

#include "checking.cuh"

int main() {
  const int m = 70, n = 531, k = 600;
  const auto a = random_integers<float>(m * k, 16), b = random_integers<float>(k * n, 16);
  DeviceArray<float> device_a(a), device_b(b), c(m * n);
  const float one = 1, zero = 0;
  cublasHandle_t handle;
  CHECK(cublasCreate(&handle));
  CHECK(cublasSetMathMode(handle, CUBLAS_TF32_TENSOR_OP_MATH));
  CHECK(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, m, k, &one, device_b, n, device_a, k,
                    &zero, c, n));
  expect_near("c", c.to_host(), host_matmul(a, b, m, n, k), 0);
  CHECK(cublasDestroy(handle));
}
