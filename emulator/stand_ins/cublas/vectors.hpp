// Level 1, in the most general form of each routine. `execution` is the type of the arithmetic.
#pragma once

#include "cublas/handle.hpp"

namespace twinstep::cublas {

struct Vector {
  const void* data;
  cudaDataType type;
  std::int64_t increment;
};

/// A scalar argument or result, on the side that the handle's pointer mode says.
struct Scalar {
  const void* pointer;
  cudaDataType type;
};

enum class Extreme { largest, smallest };

void copy(const Handle& handle, std::int64_t n, Vector x, Vector y);
void exchange(const Handle& handle, std::int64_t n, Vector x, Vector y);
void scal(const Handle& handle, std::int64_t n, Scalar alpha, Vector x, cudaDataType execution);
void axpy(const Handle& handle, std::int64_t n, Scalar alpha, Vector x, Vector y,
          cudaDataType execution);
void dot(const Handle& handle, std::int64_t n, Vector x, Vector y, Scalar result,
         cudaDataType execution);
void asum(const Handle& handle, std::int64_t n, Vector x, Scalar result, cudaDataType execution);
void nrm2(const Handle& handle, std::int64_t n, Vector x, Scalar result, cudaDataType execution);
/// The result counts from 1.
void index_of(const Handle& handle, Extreme extreme, std::int64_t n, Vector x, Scalar result);

void rot(const Handle& handle, std::int64_t n, Vector x, Vector y, Scalar c, Scalar s,
         cudaDataType execution);
/// `parameters` points to five scalars: a flag, then a 2 by 2 matrix.
void rotm(const Handle& handle, std::int64_t n, Vector x, Vector y, Scalar parameters,
          cudaDataType execution);
void rotg(const Handle& handle, Scalar a, Scalar b, Scalar c, Scalar s);

}  // namespace twinstep::cublas
