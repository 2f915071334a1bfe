#pragma once

#include <functional>

#include "blas/matrix.hpp"
#include "blas/precision.hpp"

namespace twinstep::blas {

/// Takes one column of a product, and may change the values.
using ColumnSink = std::function<void(std::int64_t column, Value* values)>;

/// Hands each column of `a * b` to `sink`, in order. An element is uninitialised if anything in its
/// row of `a` or its column of `b` is.
void multiply(const Matrix& a, const Matrix& b, const Precision& precision,
              const emulator::Definedness& definedness, const ColumnSink& sink);

}  // namespace twinstep::blas
