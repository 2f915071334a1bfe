// Where correct code may round, and to what.
#pragma once

#include "program.hpp"

namespace twinstep {

struct Site {
  /// The result is rounded to this format.
  std::optional<DType> stored;
  /// The result gathers the error of a sum of this many terms. 0 if it is no sum.
  double terms = 0;
  /// A scalar from the host, which code in 16 bits may round before it uses it.
  bool host_scalar = false;
  /// The format that already holds the result exactly, if one does.
  std::optional<DType> held;
};

/// One site per node. `inputs` and `outputs` give the dtypes at the boundary.
std::vector<Site> find_sites(const Program& program, DType precision, const Arrays& inputs,
                             const Arrays& outputs);

/// Whether an op computes new values, where others only move or select them.
bool is_arithmetic(Primitive primitive);

/// Whether rounding a value of format `from` to `to` can change it.
bool loses_bits(std::optional<DType> from, DType to);

}  // namespace twinstep
