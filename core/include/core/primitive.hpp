#pragma once

namespace twinstep {

/// The ops that a back end implements. Every other op decomposes into these.
enum class Primitive {
  none,
  // Leaves.
  input,
  constant,
  size,
  arange,
  // Views.
  identity,
  reshape,
  permute,
  expand,
  narrow,
  /// Its input, as backward may find it after a round trip through memory.
  reloaded,
  // Exact selections.
  pad,
  gather,
  negate,
  abs,
  maximum,
  less,
  less_equal,
  equal,
  where,
  amax,
  // Arithmetic.
  add,
  subtract,
  multiply,
  divide,
  pow,
  sqrt,
  exp,
  log,
  erf,
  tanh,
  sigmoid,
  sin,
  cos,
  // Sums.
  sum,
  matmul,
  scatter_add,
};

}  // namespace twinstep
