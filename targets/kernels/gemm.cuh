// Row-major matrix products on cuBLAS, with fp32 sums.
#pragma once

#include <cublas_v2.h>

#include "common.cuh"

namespace kernels {

inline void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) throw std::runtime_error(cublasGetStatusName(status));
}

constexpr cudaDataType data_type(const float*) { return CUDA_R_32F; }
constexpr cudaDataType data_type(const __half*) { return CUDA_R_16F; }
constexpr cudaDataType data_type(const __nv_bfloat16*) { return CUDA_R_16BF; }

template <class T>
struct Matrix {
  T* data;
  int rows;
  int columns;
  bool transposed = false;

  Matrix t() const { return {data, columns, rows, !transposed}; }
  int stride() const { return transposed ? rows : columns; }
  cublasOperation_t operation() const { return transposed ? CUBLAS_OP_T : CUBLAS_OP_N; }
};

class Gemm {
 public:
  Gemm() {
    check(cublasCreate(&handle_));
    // Otherwise a split sum may be combined in the 16-bit type of the result.
    check(cublasSetMathMode(handle_, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
  }
  ~Gemm() { cublasDestroy(handle_); }
  Gemm(const Gemm&) = delete;
  Gemm& operator=(const Gemm&) = delete;

  void configure(cudaStream_t stream, bool tf32) {
    check(cublasSetStream(handle_, stream));
    compute_ = tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  }

  /// c = a b + keep c. To cuBLAS a row-major matrix is its transpose, so it is asked for b' a'.
  template <class A, class B, class C>
  void operator()(Matrix<A> a, Matrix<B> b, C* c, float keep = 0) const {
    const float one = 1;
    check(cublasGemmEx(handle_, b.operation(), a.operation(), b.columns, a.rows, a.columns, &one,
                       b.data, data_type(b.data), b.stride(), a.data, data_type(a.data), a.stride(),
                       &keep, c, data_type(c), b.columns, compute_, CUBLAS_GEMM_DEFAULT));
  }

 private:
  cublasHandle_t handle_ = nullptr;
  cublasComputeType_t compute_ = CUBLAS_COMPUTE_32F;
};

}  // namespace kernels
