#include "numeric/formats.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace twinstep::emulator {
namespace {

/// Whether a magnitude with a non-zero `remainder` below its last kept bit moves away from zero.
bool rounds_outward(Rounding rounding, bool negative, bool odd, __uint128_t remainder,
                    __uint128_t half) {
  switch (rounding) {
    case Rounding::nearest: return remainder > half || (remainder == half && odd);
    case Rounding::nearest_away: return remainder >= half;
    case Rounding::down: return negative;
    case Rounding::up: return !negative;
    default: return false;
  }
}

std::uint64_t infinite_magnitude(Format format, bool saturate) {
  if (saturate) return format.largest();
  return format.has_infinity ? format.infinity() : format.nan();
}

}  // namespace

Format format_of(Type type) {
  switch (type) {
    case Type::f16:
    case Type::f16x2: return formats::f16;
    case Type::bf16:
    case Type::bf16x2: return formats::bf16;
    case Type::e4m3:
    case Type::e4m3x2: return formats::e4m3;
    case Type::e5m2:
    case Type::e5m2x2: return formats::e5m2;
    case Type::tf32: return formats::tf32;
    case Type::f64: return formats::f64;
    default: return formats::f32;
  }
}

double decode(std::uint64_t bits, Format format) {
  if (format.fraction_bits == 52) return std::bit_cast<double>(bits);
  if (format.fraction_bits == 23) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  const std::uint64_t magnitude = bits & (format.sign() - 1);
  const double sign = (bits & format.sign()) != 0 ? -1 : 1;
  if (magnitude > format.largest()) {
    return format.has_infinity && magnitude == format.infinity()
               ? sign * std::numeric_limits<double>::infinity()
               : std::numeric_limits<double>::quiet_NaN();
  }
  const auto field = static_cast<int>(magnitude >> format.fraction_bits);
  const std::uint64_t hidden = field == 0 ? 0 : std::uint64_t{1} << format.fraction_bits;
  const auto significand = static_cast<double>(truncate(magnitude, format.fraction_bits) | hidden);
  const int exponent = std::max(field, 1) - format.bias() - format.fraction_bits;
  return sign * significand *
         std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
}

std::uint64_t encode_scaled(bool negative, std::uint64_t magnitude, int exponent, Format format,
                            Rounding rounding, bool saturate) {
  const std::uint64_t sign = negative ? format.sign() : 0;
  if (magnitude == 0) return sign;
  const int leading = std::max(exponent + 63 - std::countl_zero(magnitude), 1 - format.bias());
  const int dropped = std::min(leading - format.fraction_bits - exponent, 100);
  __uint128_t kept = magnitude;
  if (dropped <= 0) {
    kept <<= -dropped;
  } else {
    kept >>= dropped;
    const __uint128_t remainder = magnitude - (kept << dropped);
    const __uint128_t half = __uint128_t{1} << (dropped - 1);
    if (remainder != 0 && rounds_outward(rounding, negative, (kept & 1) != 0, remainder, half))
      ++kept;
  }
  // The hidden bit, and any carry out of it, add to the exponent field.
  const __uint128_t bits =
      (static_cast<__uint128_t>(leading + format.bias() - 1) << format.fraction_bits) + kept;
  if (bits <= format.largest()) return sign | static_cast<std::uint64_t>(bits);
  return sign |
         infinite_magnitude(format, saturate || !rounds_outward(rounding, negative, true, 1, 1));
}

std::uint64_t encode(double value, Format format, Rounding rounding, bool saturate) {
  if (std::isnan(value)) return format.nan();
  const bool negative = std::signbit(value);
  if (std::isinf(value))
    return (negative ? format.sign() : 0) | infinite_magnitude(format, saturate);
  const auto bits = std::bit_cast<std::uint64_t>(value);
  const auto field = static_cast<int>(bits >> 52 & 0x7FF);
  const std::uint64_t significand = truncate(bits, 52) | (field == 0 ? 0 : std::uint64_t{1} << 52);
  return encode_scaled(negative, significand, std::max(field, 1) - 1075, format, rounding,
                       saturate);
}

double round_to_integer(double value, Rounding rounding) {
  switch (rounding) {
    case Rounding::zero: return std::trunc(value);
    case Rounding::down: return std::floor(value);
    case Rounding::up: return std::ceil(value);
    case Rounding::nearest_away: return std::round(value);
    default: return std::nearbyint(value);
  }
}

}  // namespace twinstep::emulator
