// How tensor cores add products: a few at a time, aligned to the largest, and truncated toward
// zero. Chunk sizes follow Li et al., "FTTN" (arXiv 2403.00232).
#pragma once

#include "ptx/types.hpp"

namespace twinstep::emulator {

struct TensorCore {
  unsigned chunk;
  int fraction_bits;  ///< Kept below the largest term's leading bit.
};

TensorCore tensor_core_for(Type input, int major_version);

/// Row-major. `n` is a multiple of 8.
struct Matrices {
  const double* a;
  const double* b;
  double* sums;
  unsigned m;
  unsigned n;
  unsigned k;
};

/// Adds `a * b` to the sums, which are floats before and after.
void multiply_on_tensor_core(const Matrices& matrices, TensorCore core);

}  // namespace twinstep::emulator
