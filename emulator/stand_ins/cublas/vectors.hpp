// Level 1, in the most general form of each routine. `execution` is the type of the arithmetic.
#pragma once

#include "blas/routine.hpp"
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

inline blas::Argument argument(const char* name, std::int64_t n, Vector vector,
                               emulator::Use use = emulator::Use::read) {
  return {blas::vector_of(name, vector.data, vector.type, n, vector.increment), use};
}

inline blas::Argument argument(const Handle& handle, const char* name, Scalar scalar) {
  return {handle.scalar(name, scalar.pointer, scalar.type)};
}

inline blas::Argument result_of(const Handle& handle, const char* name, Scalar scalar,
                                emulator::Use use = emulator::Use::write) {
  return blas::result_of(name, const_cast<void*>(scalar.pointer), scalar.type,
                         handle.scalars_on_device(), use);
}

/// Data of 16 or 32 bits is computed in single precision, and doubles in double precision.
void require_types(cudaDataType data, std::initializer_list<cudaDataType> same_as_data,
                   std::initializer_list<cudaDataType> same_as_execution);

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
void rotmg(const Handle& handle, Scalar d1, Scalar d2, Scalar x1, Scalar y1, Scalar parameters);

}  // namespace twinstep::cublas
