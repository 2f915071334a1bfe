// Copying vectors and matrices to and from the device. A vector is a matrix of one row.
#include <optional>

#include "cublas/entry.hpp"

using namespace twinstep::blas;

namespace {

struct Columns {
  const void* data;
  std::int64_t step;
};

cublasStatus_t transfer(const char* name, std::int64_t rows, std::int64_t columns,
                        std::int64_t bytes, Columns from, Columns to,
                        std::optional<cudaStream_t> stream = {}) {
  return library_call(name, [&] {
    require(rows >= 0 && columns >= 0, "a size is negative");
    require(bytes > 0 && from.step > 0 && to.step > 0,
            "the element size, increments and leading dimensions must be positive");
    void* target = const_cast<void*>(to.data);
    const cudaError_t error =
        stream ? cudaMemcpy2DAsync(target, to.step * bytes, from.data, from.step * bytes,
                                   rows * bytes, columns, cudaMemcpyDefault, *stream)
               : cudaMemcpy2D(target, to.step * bytes, from.data, from.step * bytes, rows * bytes,
                              columns, cudaMemcpyDefault);
    if (error != cudaSuccess) throw Failure{CUBLAS_STATUS_MAPPING_ERROR};
  });
}

}  // namespace

#define TRANSFERS(prefix)                                                                       \
  ENTRY(prefix##Vector)(Index n, Index bytes, const void* x, Index incx, void* y, Index incy) { \
    return transfer(__func__, 1, n, bytes, {x, incx}, {y, incy});                               \
  }                                                                                             \
  ENTRY(prefix##VectorAsync)                                                                    \
  (Index n, Index bytes, const void* x, Index incx, void* y, Index incy, cudaStream_t stream) { \
    return transfer(__func__, 1, n, bytes, {x, incx}, {y, incy}, stream);                       \
  }                                                                                             \
  ENTRY(prefix##Matrix)                                                                         \
  (Index rows, Index columns, Index bytes, const void* a, Index lda, void* b, Index ldb) {      \
    return transfer(__func__, rows, columns, bytes, {a, lda}, {b, ldb});                        \
  }                                                                                             \
  ENTRY(prefix##MatrixAsync)                                                                    \
  (Index rows, Index columns, Index bytes, const void* a, Index lda, void* b, Index ldb,        \
   cudaStream_t stream) {                                                                       \
    return transfer(__func__, rows, columns, bytes, {a, lda}, {b, ldb}, stream);                \
  }

TRANSFERS(cublasSet)
TRANSFERS(cublasGet)
