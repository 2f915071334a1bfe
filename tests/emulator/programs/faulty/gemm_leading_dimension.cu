// A row-major leading dimension is given to a column-major GEMM.
// LINK: cublas
// SAYS: cublasSgemm
#include <cublas_v2.h>

#include "checking.cuh"

int main() {
  const int m = 4, n = 6, k = 8;
  const float one = 1, zero = 0;
  const cublasOperation_t op = CUBLAS_OP_N;
  DeviceArray<float> a(random_values(m * k)), b(random_values(k * n)), c(m * n);
  cublasHandle_t handle;
  CHECK(cublasCreate(&handle));
  cublasSgemm(handle, op, op, m, n, k, &one, a, k, b, k, &zero, c, m);  // FAULT: out-of-bounds
  return cudaDeviceSynchronize();
}
