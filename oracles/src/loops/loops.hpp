// The hot loops. They are built once per instruction set, and one set is chosen at start-up.
// Their sources may not use the standard containers: the linker would keep one build of each.
#pragma once

#include <core/primitive.hpp>

#include <cstdint>

namespace twinstep {

/// A matrix, or with a stride of 0 a broadcast row or column.
struct Block {
  const double* data;
  std::int64_t row_stride;
  std::int64_t column_stride;
};

/// One use of random rounding.
struct Rounding {
  /// Rounds to a randomly placed grid, so that equal values get equal errors. Otherwise each
  /// element gets an error of its own.
  bool on_grid;
  double grid_scale;  ///< In [1, 2).
  double relative;    ///< 2^-p, times the gain.
  double absolute;    ///< The step between the smallest values, times the gain.
  double factor;      ///< Applies to every element.
  std::uint32_t key;
};

/// One draw of the error that a sum gathers, relative to the sum of its terms' magnitudes.
struct Accumulation {
  bool by_value;  ///< Equal sums get equal errors, and all lean the same way.
  double amplitude;
  double lean;
  std::uint32_t key;
};

struct Norms {
  double sum;  ///< Of magnitudes.
  double sum_of_squares;
};

/// Each number is the sum of a high and a far smaller low part.
struct Pairs {
  const double* high;
  const double* low;
};

struct Pair {
  double high;
  double low;
};

struct Loops {
  const char* name;
  void (*unary)(Primitive, const double* in, double* out, std::int64_t count);
  /// Each column stride is 0 or 1. The result is dense.
  void (*elementwise)(Primitive, const Block* operands, double* out, std::int64_t rows,
                      std::int64_t columns);
  /// Reduces the middle axis of a dense [outer, length, inner].
  void (*reduce)(Primitive, const double* in, double* out, std::int64_t outer, std::int64_t length,
                 std::int64_t inner);
  /// One stride of each operand is 1.
  void (*matmul)(Block a, Block b, double* out, std::int64_t rows, std::int64_t inner,
                 std::int64_t columns);
  void (*round)(const Rounding&, const double* in, double* out, std::int64_t count);
  /// With no magnitudes, each counts as 1.
  void (*accumulate)(const Accumulation&, const double* magnitudes, double* sums,
                     std::int64_t count);
  /// Whether a finite element's magnitude is above `limit`.
  bool (*exceeds)(const double* in, std::int64_t count, double limit);

  /// Adds each deviation's square to `squares`, and keeps its size if that is the `largest`.
  void (*tally)(const double* expected, const double* values, double* squares, double* largest,
                std::int64_t count);
  /// The sum of the deviations times their weights, where those products are finite.
  double (*project)(const double* expected, const double* values, const double* weights,
                    std::int64_t count);
  /// The largest deviation in sigmas, over the elements whose sigma is finite. A NaN is infinitely
  /// far.
  double (*furthest)(const double* expected, const double* values, const double* sigma,
                     std::int64_t count);
  /// Of (expected - base) / sigma, where that is finite and sigma is above `floor`. With no `base`,
  /// `weights` gets each such term over sigma once more.
  Norms (*weigh)(const double* expected, const double* base, const double* sigma, double floor,
                 double* weights, std::int64_t count);

  /// A dot product in about 106 bits. The parts of the result may overlap.
  Pair (*precise_dot)(Pairs a, Pairs b, std::int64_t count);
};

const Loops& loops();

/// Uniform draws from [-1, 1). Reading them is far cheaper than making them, so each stretch of a
/// tensor reads them from a random start.
inline constexpr int noise_starts = 2048;
inline constexpr int noise_stretch = 256;
const float* noise_table();

/// erf and its derivative at 0, 1/erf_steps, ... up to erf_reach, where erf is 1 in fp64.
inline constexpr int erf_steps = 128;
inline constexpr int erf_reach = 6;
struct ErfTable {
  double value[erf_steps * erf_reach + 1];
  double slope[erf_steps * erf_reach + 1];
};
const ErfTable& erf_table();

}  // namespace twinstep
