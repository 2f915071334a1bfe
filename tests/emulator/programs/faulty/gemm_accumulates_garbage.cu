// The first GEMM into a buffer has beta = 1.
// LINK: cublas
#include <cublas_v2.h>

#include "checking.cuh"

int main() {
  const int n = 8;
  const float one = 1;
  const cublasOperation_t op = CUBLAS_OP_N;
  DeviceArray<float> a(random_values(n * n)), c(n * n);
  cublasHandle_t handle;
  CHECK(cublasCreate(&handle));
  cublasSgemm(handle, op, op, n, n, n, &one, a, n, a, n, &one, c, n);  // FAULT: uninitialized
  c.to_host();
}
