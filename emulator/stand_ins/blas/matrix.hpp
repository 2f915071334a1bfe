// An argument of a routine: a matrix, a vector or a scalar, possibly one for each of a batch.
#pragma once

#include <cublas_v2.h>

#include <optional>

#include "blas/numbers.hpp"

namespace twinstep::blas {

/// Steps are in elements. One of `row_step` and `column_step` is 1, unless it is a vector.
struct Matrix {
  const char* name = "";
  const void* data = nullptr;
  cudaDataType type = CUDA_R_32F;
  std::int64_t rows = 0;
  std::int64_t columns = 1;
  std::int64_t row_step = 1;
  std::int64_t column_step = 0;
  std::int64_t batch_step = 0;
  /// If set, `data` is a device array with a pointer for each of the batch.
  bool pointer_array = false;
  /// If set, this is every element's value, and there is no memory behind it.
  std::optional<double> constant = {};

  bool empty() const { return rows == 0 || columns == 0; }
  bool in_memory() const { return !empty() && !constant; }
};

Matrix transposed(Matrix matrix);

/// For a strided batch.
Matrix member_of_batch(Matrix matrix, std::int64_t index);

/// `op(stored)`, which is `rows` by `columns`, for a column-major matrix. Checks the arguments.
Matrix column_major(const char* name, const void* data, cudaDataType type, cublasOperation_t op,
                    std::int64_t rows, std::int64_t columns, std::int64_t leading_dimension);

/// A column. As in BLAS, a negative increment runs backwards from the far end of the memory.
Matrix vector_of(const char* name, const void* data, cudaDataType type, std::int64_t size,
                 std::int64_t increment = 1);

Matrix constant_of(double value);

/// Reports and fails if the host cannot reach `pointer`, which the pointer mode says it can.
void require_on_host(const char* name, const void* pointer);

/// A scalar that is passed by pointer. One on the host is read now.
Matrix scalar_of(const char* name, const void* pointer, cudaDataType type, bool on_device);

emulator::Operand operand_of(const Matrix& matrix, emulator::Use use, std::int64_t batches = 1);

// Only for an operation that has declared the matrix as an operand.
void read_column(const Matrix& matrix, std::int64_t column,
                 const emulator::Definedness& definedness, Value* values);
void write_column(const Matrix& matrix, std::int64_t column, emulator::Definedness& definedness,
                  const Value* values);

}  // namespace twinstep::blas
