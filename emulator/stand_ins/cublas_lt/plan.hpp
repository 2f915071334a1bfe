#pragma once

#include "blas/matmul.hpp"
#include "cublas_lt/descriptors.hpp"

namespace twinstep::cublas_lt {

struct Layouts {
  Layout a, b, c, d;
};

/// The product that the descriptors describe, still without its matrices' addresses and its
/// factors. Fails as the library does if they disagree or ask for what it lacks.
blas::Matmul plan_matmul(const MatmulDescription& description, const Layouts& layouts);

}  // namespace twinstep::cublas_lt
