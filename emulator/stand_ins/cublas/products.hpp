// Levels 2 and 3, with their arguments as the manual gives them and still unchecked.
#pragma once

#include "cublas/handle.hpp"

namespace twinstep::cublas {

/// A column-major matrix with its leading dimension, or a vector with its increment.
struct Stored {
  const void* data;
  cudaDataType type;
  std::int64_t step;
  std::int64_t batch_step = 0;
};

struct Batch {
  std::int64_t count = 1;
  bool pointer_arrays = false;
};

struct Shape {
  cublasOperation_t op_a, op_b;
  std::int64_t m, n, k;
};

struct Factors {
  const void* alpha;
  const void* beta;
};

/// What a routine without a compute type computes in, before the handle's math mode applies.
cublasComputeType_t compute_type_for(cudaDataType scale_type);

void gemm(const Handle& handle, const Shape& shape, Factors factors, const Stored& a,
          const Stored& b, const Stored& c, cublasComputeType_t compute, Batch batch,
          cublasGemmAlgo_t algorithm);

/// `shape.op_b` and `shape.k` are not used.
void gemv(const Handle& handle, const Shape& shape, Factors factors, const Stored& a,
          const Stored& x, const Stored& y, Batch batch);

void ger(const Handle& handle, std::int64_t m, std::int64_t n, const void* alpha, const Stored& x,
         const Stored& y, const Stored& a);

/// `shape.k` is not used.
void geam(const Handle& handle, const Shape& shape, Factors factors, const Stored& a,
          const Stored& b, const Stored& c);

void dgmm(const Handle& handle, cublasSideMode_t side, std::int64_t m, std::int64_t n,
          const Stored& a, const Stored& x, const Stored& c);

}  // namespace twinstep::cublas
