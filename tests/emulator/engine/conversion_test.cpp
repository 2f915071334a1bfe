#include <cuda_fp8.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "exact.hpp"

namespace twinstep::emulator {
namespace {

using Conversions = Engine;

struct IntegerType {
  const char* name;
  int bits;

  bool is_signed() const { return name[0] == 's'; }
  int register_bits() const { return std::max(bits, 16); }
  long double lowest() const { return is_signed() ? -std::ldexp(1.0L, bits - 1) : 0; }
  long double highest() const { return std::ldexp(1.0L, bits - (is_signed() ? 1 : 0)) - 1; }
  /// Extended to 64 bits.
  Bits wrap(Bits pattern) const {
    return is_signed() ? static_cast<std::int64_t>(pattern << (64 - bits)) >> (64 - bits)
                       : pattern << (64 - bits) >> (64 - bits);
  }
  long double value(Bits pattern) const {
    return is_signed() ? static_cast<long double>(static_cast<std::int64_t>(wrap(pattern)))
                       : static_cast<long double>(wrap(pattern));
  }
  Bits clamp(long double number) const {
    number = std::clamp(number, lowest(), highest());
    return number < 0 ? static_cast<std::int64_t>(number) : static_cast<Bits>(number);
  }
};

constexpr std::array<IntegerType, 8> integers = {{{"u8", 8},
                                                  {"s8", 8},
                                                  {"u16", 16},
                                                  {"s16", 16},
                                                  {"u32", 32},
                                                  {"s32", 32},
                                                  {"u64", 64},
                                                  {"s64", 64}}};

std::vector<Inputs> every_half() {
  std::vector<Inputs> inputs;
  inputs.reserve(0x10000);
  for (Bits pattern = 0; pattern < 0x10000; ++pattern)
    inputs.push_back({pattern, pattern ^ 0x5555});
  return inputs;
}

std::vector<Inputs> inputs_of(const FloatType& type) {
  return type.bits == 16 ? every_half() : type.sample_sets();
}

std::vector<Inputs> integer_inputs() {
  std::vector<Inputs> inputs;
  for (int shift = 0; shift < 64; ++shift) {
    for (const Bits pattern : f64.samples(20))
      inputs.insert(inputs.end(), {{pattern >> shift}, {0 - (pattern >> shift)}});
  }
  return inputs;
}

double integral(double value, mpfr_rnd_t mode) {
  return mode == MPFR_RNDN   ? std::nearbyint(value)
         : mode == MPFR_RNDZ ? std::trunc(value)
         : mode == MPFR_RNDD ? std::floor(value)
                             : std::ceil(value);
}

TEST_F(Conversions, BetweenFloatsInEveryMode) {
  for (const FloatType& from : {f16, bf16, f32, f64}) {
    const std::vector<Inputs> inputs = inputs_of(from);
    for (const FloatType& to : {f16, bf16, f32, f64}) {
      const std::string operands =
          fmt::format(".{}.{} d{}, a{}", to.name, from.name, to.bits, from.bits);
      if (to.bits > from.bits)
        expect_floats("cvt" + operands, to, inputs,
                      [&](const Inputs& in) { return from.value(in[0]); });
      for (const RoundingMode rounding : roundings) {
        if (to.precision == from.precision) {
          expect_floats(
              fmt::format("cvt.{}i{}", rounding.name, operands), to, inputs,
              [&](const Inputs& in) { return integral(from.value(in[0]), rounding.mode); });
        } else if (to.bits <= from.bits) {
          expect_floats(fmt::format("cvt.{}{}", rounding.name, operands), to, inputs,
                        [&](const Inputs& in) {
                          return rounded(to, rounding.mode, exact_copy, from.value(in[0]));
                        });
        }
      }
    }
  }
}

TEST_F(Conversions, ToHalvesOnBothSidesOfEveryTie) {
  for (const FloatType& to : {f16, bf16}) {
    std::vector<Inputs> inputs;
    for (Bits pattern = 0; pattern < 0xFFFF; ++pattern) {
      const Bits tie = std::bit_cast<std::uint32_t>(
          static_cast<float>((to.value(pattern) + to.value(pattern + 1)) / 2));
      for (const Bits near : {tie - 1, tie, tie + 1})
        inputs.push_back({near % 0x100000000, 0x3F800000});
    }
    const auto nearest = [&](const Inputs& in) {
      return rounded(to, MPFR_RNDN, exact_copy, f32.value(in[0]));
    };
    expect_floats(fmt::format("cvt.rn.{}.f32 d16, a32", to.name), to, inputs, nearest);
    expect_floats(fmt::format("cvt.rn.{}x2.f32 d32, a32, b32; shr.u32 d32, d32, 16", to.name), to,
                  inputs, nearest);
  }
}

TEST_F(Conversions, WithModifiers) {
  const std::vector<Inputs> inputs = f32.sample_sets();
  const auto half = [](const Inputs& in) {
    return rounded(f16, MPFR_RNDN, exact_copy, f32.value(in[0]));
  };
  expect_floats("cvt.ftz.f64.f32 d64, a32", f64, inputs,
                [](const Inputs& in) { return f32.value(in[0], true); });
  expect_floats("cvt.rpi.ftz.f32.f32 d32, a32", f32, inputs,
                [](const Inputs& in) { return std::ceil(f32.value(in[0], true)); });
  expect_floats("cvt.sat.f32.f32 d32, a32", f32, inputs, [](const Inputs& in) {
    return f32.value(in[0]) > 0 ? std::min(f32.value(in[0]), 1.0) : 0;
  });
  expect_floats("cvt.rn.relu.f16.f32 d16, a32", f16, inputs,
                [&](const Inputs& in) { return half(in) <= 0 ? 0 : half(in); });
  expect_floats("cvt.rn.satfinite.f16.f32 d16, a32", f16, inputs,
                [&](const Inputs& in) { return std::clamp(half(in), -65504.0, 65504.0); });
  expect_floats("cvt.rna.tf32.f32 d32, a32", f32, inputs, [](const Inputs& in) {
    return std::isnan(f32.value(in[0])) ? NAN : f32.value((in[0] + 0x1000) & 0xFFFFE000);
  });
  expect_bits("cvt.pack.sat.u8.s32.b32 d32, a32, b32, c32", inputs, [](const Inputs& in) {
    return in[2] << 16 | integers[0].clamp(integers[5].value(in[0])) << 8 |
           integers[0].clamp(integers[5].value(in[1]));
  });
}

TEST_F(Conversions, Fp8MatchesTheToolkit) {
  for (const __nv_fp8_interpretation_t kind : {__NV_E4M3, __NV_E5M2}) {
    const char* name = kind == __NV_E4M3 ? "e4m3" : "e5m2";
    const auto narrow = [kind](double value) -> Bits {
      return std::isnan(value) ? 0x7F : __nv_cvt_double_to_fp8(value, __NV_SATFINITE, kind);
    };
    expect_bits(
        fmt::format("cvt.rn.satfinite.{}x2.f32 d16, a32, b32", name), f32.sample_sets(),
        [&](const Inputs& in) { return narrow(f32.value(in[0])) << 8 | narrow(f32.value(in[1])); });
    expect_bits(
        fmt::format("mov.b32 a32, {{a16, b16}}; cvt.rn.satfinite.{}x2.f16x2 d16, a32", name),
        every_half(),
        [&](const Inputs& in) { return narrow(f16.value(in[1])) << 8 | narrow(f16.value(in[0])); });
    expect_floats(fmt::format("cvt.rn.f16x2.{}x2 d32, a16; shr.u32 d32, d32, 16", name), f16,
                  every_half(), [kind](const Inputs& in) {
                    return f16.value(__nv_cvt_fp8_to_halfraw(in[0] >> 8, kind).x);
                  });
  }
}

TEST_F(Conversions, FloatsToIntegersSaturate) {
  for (const FloatType& from : {f16, bf16, f32, f64}) {
    const std::vector<Inputs> inputs = inputs_of(from);
    for (const IntegerType& to : integers) {
      for (const RoundingMode rounding : roundings) {
        expect_bits(fmt::format("cvt.{}i.{}.{} d{}, a{}", rounding.name, to.name, from.name,
                                to.register_bits(), from.bits),
                    inputs, [&](const Inputs& in) {
                      const double value = from.value(in[0]);
                      if (std::isnan(value))
                        return from.bits == 64 || to.bits == 64 ? to.wrap(Bits{1} << (to.bits - 1))
                                                                : 0;
                      return to.clamp(integral(value, rounding.mode));
                    });
      }
    }
  }
}

TEST_F(Conversions, FromIntegers) {
  const std::vector<Inputs> samples = integer_inputs();
  for (const IntegerType& from : integers) {
    const std::vector<Inputs> inputs = from.bits == 16 ? every_half() : samples;
    for (const IntegerType& to : integers) {
      const std::string operands = fmt::format(".{}.{} d{}, a{}", to.name, from.name,
                                               to.register_bits(), from.register_bits());
      expect_bits("cvt" + operands, inputs,
                  [&](const Inputs& in) { return to.wrap(from.wrap(in[0])); });
      expect_bits("cvt.sat" + operands, inputs,
                  [&](const Inputs& in) { return to.clamp(from.value(in[0])); });
    }
    for (const FloatType& to : {f16, bf16, f32, f64}) {
      for (const RoundingMode rounding : roundings) {
        expect_floats(fmt::format("cvt.{}.{}.{} d{}, a{}", rounding.name, to.name, from.name,
                                  to.bits, from.register_bits()),
                      to, inputs, [&](const Inputs& in) {
                        return rounded(to, rounding.mode, exact_copy, from.value(in[0]));
                      });
      }
    }
  }
}

}  // namespace
}  // namespace twinstep::emulator
