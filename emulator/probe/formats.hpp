#pragma once

#include "probes.hpp"

namespace twinstep::probe {

struct FloatLayout {
  int width;
  int mantissa_bits;

  constexpr int bias() const { return (1 << (width - mantissa_bits - 2)) - 1; }
  constexpr std::uint64_t mask() const { return ~std::uint64_t{0} >> (64 - width); }
  constexpr std::uint64_t sign() const { return std::uint64_t{1} << (width - 1); }
  constexpr std::uint64_t fraction() const { return (std::uint64_t{1} << mantissa_bits) - 1; }
  constexpr std::uint64_t infinity() const { return (sign() - 1) & ~fraction(); }

  /// The bits of 2 to the power `exponent`.
  constexpr std::uint64_t power(int exponent) const {
    return static_cast<std::uint64_t>(bias() + exponent) << mantissa_bits;
  }
};

/// tf32 is stored as f32.
constexpr FloatLayout layout_of(Format format) {
  switch (format) {
    case Format::f16: return {16, 10};
    case Format::bf16: return {16, 7};
    case Format::f64: return {64, 52};
    default: return {32, 23};
  }
}

}  // namespace twinstep::probe
