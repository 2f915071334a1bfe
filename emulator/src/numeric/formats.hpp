// Floating-point formats of any width, and exact conversion between them.
#pragma once

#include <bit>
#include <cstdint>

#include "ptx/types.hpp"

namespace twinstep::emulator {

enum class Rounding : std::uint8_t { nearest, zero, down, up, nearest_away };

struct Format {
  int exponent_bits;
  int fraction_bits;
  bool has_infinity = true;

  constexpr int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  constexpr std::uint64_t sign() const {
    return std::uint64_t{1} << (exponent_bits + fraction_bits);
  }
  constexpr std::uint64_t infinity() const { return sign() - (std::uint64_t{1} << fraction_bits); }
  constexpr std::uint64_t largest() const { return has_infinity ? infinity() - 1 : sign() - 2; }
  /// The NaN that a GPU produces.
  constexpr std::uint64_t nan() const {
    return fraction_bits == 52 ? 0xFFF8000000000000 : sign() - 1;
  }
};

namespace formats {
inline constexpr Format f64{11, 52};
inline constexpr Format f32{8, 23};
inline constexpr Format tf32{8, 10};
inline constexpr Format f16{5, 10};
inline constexpr Format bf16{8, 7};
inline constexpr Format e5m2{5, 2};
inline constexpr Format e4m3{4, 3, false};
}  // namespace formats

/// For a packed type, the format of one element.
Format format_of(Type type);

double decode(std::uint64_t bits, Format format);
/// With `saturate`, what would be infinite becomes the largest finite value.
std::uint64_t encode(double value, Format format, Rounding rounding = Rounding::nearest,
                     bool saturate = false);
/// Rounds `magnitude * 2^exponent` once.
std::uint64_t encode_scaled(bool negative, std::uint64_t magnitude, int exponent, Format format,
                            Rounding rounding, bool saturate = false);
double round_to_integer(double value, Rounding rounding);

constexpr std::uint64_t flush_subnormal(std::uint64_t bits, Format format) {
  return (bits & format.infinity()) == 0 ? bits & format.sign() : bits;
}

constexpr std::uint64_t truncate(std::uint64_t value, unsigned bits) {
  return bits >= 64 ? value : value & ((std::uint64_t{1} << bits) - 1);
}

constexpr std::int64_t sign_extend(std::uint64_t value, unsigned bits) {
  return static_cast<std::int64_t>(value << (64 - bits)) >> (64 - bits);
}

// What follows has no branches, so that loops over it vectorise.

inline float canonical(float value) {
  return value != value ? std::bit_cast<float>(0x7FFFFFFF) : value;
}
inline double canonical(double value) {
  return value != value ? std::bit_cast<double>(formats::f64.nan()) : value;
}

inline float flush(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return std::bit_cast<float>((bits & 0x7F800000) == 0 ? bits & 0x80000000 : bits);
}

/// Clamps to [0, 1]. NaN becomes 0.
template <class Real>
Real clamp_to_unit(Real value) {
  const Real positive = value > 0 ? value : 0;
  return positive < 1 ? positive : 1;
}

inline float from_bf16(std::uint32_t bits) { return std::bit_cast<float>(bits << 16); }

inline std::uint32_t to_bf16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return value != value ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

inline float from_f16(std::uint32_t bits) {
  const std::uint32_t magnitude = bits & 0x7FFF;
  const std::uint32_t normal = (magnitude << 13) + (magnitude >= 0x7C00 ? 0x70000000 : 0x38000000);
  const auto subnormal = std::bit_cast<std::uint32_t>(
      static_cast<float>(static_cast<std::int32_t>(magnitude)) * 0x1p-24F);
  return std::bit_cast<float>((magnitude < 0x400 ? subnormal : normal) | (bits & 0x8000) << 16);
}

inline std::uint32_t to_f16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & 0x7FFFFFFF;
  // Adding 0.5 leaves a small value in units of 2^-24, rounded by the processor.
  const std::uint32_t subnormal =
      std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3F000000;
  const std::uint32_t normal = (magnitude - 0x38000000 + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  const std::uint32_t finite = magnitude < 0x38800000 ? subnormal : normal;
  const std::uint32_t result = (magnitude >= 0x47800000 ? 0x7C00 : finite) | (bits >> 16 & 0x8000);
  return magnitude > 0x7F800000 ? 0x7FFF : result;
}

/// Rounds toward zero. Infinities stay, and finite values do not overflow.
inline float narrow_toward_zero(double value) {
  const auto nearest = static_cast<float>(value);
  const bool grew = __builtin_fabs(static_cast<double>(nearest)) > __builtin_fabs(value);
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(nearest) - (grew ? 1 : 0));
}

/// `a * b + c` rounded to odd, for operands of at most 26 bits. Rounding that to a format of 22
/// bits or fewer gives what one rounding of the exact value would.
inline float fma_to_odd(float a, float b, float c) {
  const double product = static_cast<double>(a) * b;
  const double sum = product + c;
  const double part = sum - product;
  const double error = (product - (sum - part)) + (c - part);
  const auto nearest = static_cast<float>(sum);
  const double excess = (nearest - sum) - error;  // Only its sign matters. NaN for infinite sums.
  const double outward = sum < 0 ? -excess : excess;
  const auto bits = std::bit_cast<std::uint32_t>(nearest);
  return std::bit_cast<float>((bits - (outward > 0 ? 1 : 0)) |
                              (__builtin_fabs(excess) > 0 ? 1 : 0));
}

}  // namespace twinstep::emulator
