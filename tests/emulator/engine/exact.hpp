// The independent reference for floating-point instructions, on MPFR.
#pragma once

#include <mpfr.h>

#include <functional>

#include "rig.hpp"

namespace twinstep::emulator {

struct FloatType {
  const char* name;
  int bits;
  int precision;

  int max_exponent() const { return 1 << (bits - precision - 1); }
  double value(Bits pattern, bool flush = false) const;
  double flushed(double number) const;
  /// Edge values, then random ones: some of any size, and some near 1, so that they interact.
  std::vector<Bits> samples(std::size_t random) const;
  /// Every pair of edge values, then random sets.
  std::vector<Inputs> sample_sets() const;
};

inline constexpr FloatType f16{"f16", 16, 11};
inline constexpr FloatType bf16{"bf16", 16, 8};
inline constexpr FloatType f32{"f32", 32, 24};
inline constexpr FloatType f64{"f64", 64, 53};

struct RoundingMode {
  const char* name;
  mpfr_rnd_t mode;
};
inline constexpr std::array<RoundingMode, 4> roundings = {
    {{"rn", MPFR_RNDN}, {"rz", MPFR_RNDZ}, {"rm", MPFR_RNDD}, {"rp", MPFR_RNDU}}};

using Exact = std::function<int(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t)>;
int exact_copy(mpfr_ptr result, mpfr_srcptr a, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t mode);

/// The function's value, rounded once to `type`, with subnormals and overflow.
double rounded(const FloatType& type, mpfr_rnd_t mode, const Exact& function, long double a,
               double b = 0, double c = 0);

/// Compares values, so all NaNs are alike, but the zeros differ.
void expect_floats(const std::string& code, const FloatType& type, std::span<const Inputs> inputs,
                   const std::function<double(const Inputs&)>& expected);
void expect_bits(const std::string& code, std::span<const Inputs> inputs,
                 const std::function<Bits(const Inputs&)>& expected);

}  // namespace twinstep::emulator
