// The contract says fp32, but the handle lets cuBLAS round its operands to TF32.
#include "planted.cuh"

#include <cublas_v2.h>

using namespace twinstep;

TWINSTEP_REFERENCE(matrix_product, r) {
  const Dim rows = r.dim("M", 1, 64), inner = r.dim("K", 1, 256), columns = r.dim("N", 1, 64);
  const Tensor a = r.input("a", {rows, inner});
  r.output("c", matmul(a, r.input("b", {inner, columns})));
}

namespace {

cublasHandle_t handle;

template <Version V>
void launch(Step& s) {
  const int m = s.dim("M"), k = s.dim("K"), n = s.dim("N");
  const float one = 1, zero = 0;
  cublasSetStream(handle, s.stream());
  cublasSetMathMode(handle,
                    V == Version::planted ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH);
  cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, m, k, &one, s.input<float>("b"), n,
              s.input<float>("a"), k, &zero, s.output<float>("c"), n);
}

}  // namespace

TWINS(tf32_where_fp32, "matrix_product", .set_up_process([] {
                                           cublasCreate(&handle);
                                         }).tear_down_process([] {
                                             cublasDestroy(handle);
                                           }).evaluate(launch<V>));
