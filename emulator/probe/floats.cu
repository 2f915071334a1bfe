#include "instruction_family.cuh"

namespace twinstep::probe {

#define UNARY(format, op, width) FROM(format, format, op " r" width ", x" width)
#define BINARY(format, op, width) FROM(format, format, op " r" width ", x" width ", y" width)
#define TERNARY(format, op, width) \
  FROM(format, format, op " r" width ", x" width ", y" width ", z" width)

#define ROUNDED(format, suffix, width) \
  BINARY(format, "add" suffix, width); \
  BINARY(format, "sub" suffix, width); \
  BINARY(format, "mul" suffix, width); \
  TERNARY(format, "fma" suffix, width)
#define IN_MODE(format, suffix, width) \
  ROUNDED(format, suffix, width);      \
  BINARY(format, "div" suffix, width); \
  UNARY(format, "rcp" suffix, width);  \
  UNARY(format, "sqrt" suffix, width)
#define UNROUNDED(format, suffix, width) \
  UNARY(format, "abs" suffix, width);    \
  UNARY(format, "neg" suffix, width);    \
  BINARY(format, "min" suffix, width);   \
  BINARY(format, "max" suffix, width)
#define IN_ALL_MODES(format, suffix, width) \
  IN_MODE(format, ".rn" suffix, width);     \
  IN_MODE(format, ".rz" suffix, width);     \
  IN_MODE(format, ".rm" suffix, width);     \
  IN_MODE(format, ".rp" suffix, width);     \
  UNROUNDED(format, suffix, width)

INSTRUCTION_FAMILY(single_family, "fp32", 80) {
  IN_ALL_MODES(f32, ".f32", "32");
  IN_ALL_MODES(f32, ".ftz.f32", "32");
  ROUNDED(f32, ".rn.sat.f32", "32");
  BINARY(f32, "min.NaN.f32", "32");
  BINARY(f32, "max.NaN.f32", "32");
  BINARY(f32, "copysign.f32", "32");
}

INSTRUCTION_FAMILY(double_family, "fp64", 80) {
  IN_ALL_MODES(f64, ".f64", "64");
  BINARY(f64, "copysign.f64", "64");
}

#define HALVES(pair, width)                    \
  ROUNDED(f16, ".rn.f16" pair, width);         \
  ROUNDED(f16, ".rn.ftz.sat.f16" pair, width); \
  UNROUNDED(f16, ".f16" pair, width);          \
  UNROUNDED(bf16, ".bf16" pair, width);        \
  BINARY(f16, "max.NaN.f16" pair, width);      \
  TERNARY(f16, "fma.rn.relu.f16" pair, width); \
  TERNARY(bf16, "fma.rn.bf16" pair, width);    \
  TERNARY(bf16, "fma.rn.relu.bf16" pair, width)

INSTRUCTION_FAMILY(half_family, "fp16 and bf16", 80) {
  HALVES("", "16");
  HALVES("x2", "32");
}

/// The errors are the ISA's bounds against the true value, so two devices may be twice that apart.
#define WITHIN(format, text, relative, absolute) \
  PROBE(text, {Format::format, Range::unit}, {Format::format, 2 * (relative), 2 * (absolute)})
#define ANYWHERE(format, text, relative, absolute) \
  PROBE("/* anywhere */ " text, {Format::format}, {Format::format, 2 * (relative), 2 * (absolute)})
#define TIMES(factor) "mul.rn.f32 x32, x32, " factor "; "
#define POSITIVE "abs.f32 x32, x32; "

INSTRUCTION_FAMILY(approximate_family, "approximations", 80) {
  WITHIN(f32, TIMES("3.125") "sin.approx.f32 r32, x32", 0, 0x1.6bp-21);
  WITHIN(f32, TIMES("3.125") "cos.approx.f32 r32, x32", 0, 0x1.6bp-21);
  WITHIN(f32, TIMES("100.0") "ex2.approx.f32 r32, x32", 0x1.4p-22, 0);
  WITHIN(f32, TIMES("100.0") "ex2.approx.ftz.f32 r32, x32", 0x1.4p-22, 0);
  WITHIN(f32, TIMES("8.0") POSITIVE "lg2.approx.f32 r32, x32", 0x1p-22, 0x1p-22);
  WITHIN(f32, TIMES("8.0") "tanh.approx.f32 r32, x32", 0x1p-11, 0);
  WITHIN(f32, "rcp.approx.f32 r32, x32", 0x1.8p-23, 0);
  WITHIN(f32, POSITIVE "sqrt.approx.f32 r32, x32", 0x1p-23, 0);
  WITHIN(f32, POSITIVE "rsqrt.approx.f32 r32, x32", 0x1.13p-23, 0);
  WITHIN(f32, "div.approx.f32 r32, x32, y32", 0x1.4p-22, 0);
  WITHIN(f32, "div.full.f32 r32, x32, y32", 0x1.4p-22, 0);
  WITHIN(f16, "tanh.approx.f16x2 r32, x32", 0, 0x1.03p-11);
  WITHIN(f16, "ex2.approx.f16x2 r32, x32", 0x1.13p-10, 0);
  // These have subnormal, huge and special operands too.
  ANYWHERE(f32, "ex2.approx.f32 r32, x32", 0x1.4p-22, 0x1p-149);
  ANYWHERE(f32, "ex2.approx.ftz.f32 r32, x32", 0x1.4p-22, 0);
  ANYWHERE(f32, "lg2.approx.f32 r32, x32", 0x1p-22, 0x1p-22);
  ANYWHERE(f32, "lg2.approx.ftz.f32 r32, x32", 0x1p-22, 0x1p-22);
  ANYWHERE(f32, "tanh.approx.f32 r32, x32", 0x1p-11, 0);
  ANYWHERE(f32, "rcp.approx.f32 r32, x32", 0x1.8p-23, 0x1p-149);
  ANYWHERE(f32, "rcp.approx.ftz.f32 r32, x32", 0x1.8p-23, 0);
  ANYWHERE(f32, "sqrt.approx.f32 r32, x32", 0x1p-23, 0);
  ANYWHERE(f32, "sqrt.approx.ftz.f32 r32, x32", 0x1p-23, 0);
  ANYWHERE(f32, "rsqrt.approx.f32 r32, x32", 0x1.13p-23, 0);
  ANYWHERE(f32, "rsqrt.approx.ftz.f32 r32, x32", 0x1.13p-23, 0);
  ANYWHERE(f32, "div.approx.f32 r32, x32, y32", 0x1.4p-22, 0x1p-148);
  ANYWHERE(f32, "div.approx.ftz.f32 r32, x32, y32", 0x1.4p-22, 0);
  ANYWHERE(f32, "div.full.f32 r32, x32, y32", 0x1.4p-22, 0x1p-148);
  ANYWHERE(f32, "div.full.ftz.f32 r32, x32, y32", 0x1.4p-22, 0);
  ANYWHERE(f16, "tanh.approx.f16 r16, x16", 0, 0x1.03p-11);
  ANYWHERE(f16, "ex2.approx.f16 r16, x16", 0x1.13p-10, 0x1p-24);
  ANYWHERE(f64, "rcp.approx.ftz.f64 r64, x64", 0x1p-19, 0);
  ANYWHERE(f64, "rsqrt.approx.ftz.f64 r64, x64", 0x1p-19, 0);
  ANYWHERE(f64, "rsqrt.approx.f64 r64, x64", 0x1p-51, 0);
  // The special values are exact.
  FROM(f32, f32, "and.b32 x32, x32, 0xFF800000; rcp.approx.ftz.f32 r32, x32");
  FROM(f32, f32, "and.b32 x32, x32, 0x80000000; lg2.approx.f32 r32, x32");
}

#define IN_EACH_MODE(from, to, integral, rest) \
  FROM(from, to, "cvt.rn" integral rest);      \
  FROM(from, to, "cvt.rz" integral rest);      \
  FROM(from, to, "cvt.rm" integral rest);      \
  FROM(from, to, "cvt.rp" integral rest)

INSTRUCTION_FAMILY(conversion_family, "conversions", 80) {
  IN_EACH_MODE(f32, bits, "i", ".s32.f32 r32, x32");
  IN_EACH_MODE(f32, bits, "i", ".u32.f32 r32, x32");
  IN_EACH_MODE(f32, bits, "i", ".s64.f32 r64, x32");
  IN_EACH_MODE(f32, bits, "i", ".ftz.s16.f32 r16, x32");
  IN_EACH_MODE(f64, bits, "i", ".s32.f64 r32, x64");
  IN_EACH_MODE(f64, bits, "i", ".u64.f64 r64, x64");
  IN_EACH_MODE(f16, bits, "i", ".s32.f16 r32, x16");
  IN_EACH_MODE(f32, f32, "i", ".f32.f32 r32, x32");
  IN_EACH_MODE(f64, f64, "i", ".f64.f64 r64, x64");
  IN_EACH_MODE(f16, f16, "i", ".f16.f16 r16, x16");
  IN_EACH_MODE(bits, f32, "", ".f32.s32 r32, x32");
  IN_EACH_MODE(bits, f32, "", ".f32.u64 r32, x64");
  IN_EACH_MODE(bits, f64, "", ".f64.s64 r64, x64");
  IN_EACH_MODE(bits, f16, "", ".f16.s32 r16, x32");
  IN_EACH_MODE(f64, f32, "", ".f32.f64 r32, x64");
  IN_EACH_MODE(f64, f16, "", ".f16.f64 r16, x64");
  IN_EACH_MODE(f32, f16, "", ".f16.f32 r16, x32");
  FROM(f32, f16, "cvt.rn.relu.f16x2.f32 r32, x32, y32");
  FROM(f32, bf16, "cvt.rn.bf16.f32 r16, x32");
  FROM(f32, bf16, "cvt.rz.bf16.f32 r16, x32");
  FROM(f32, bf16, "cvt.rn.bf16x2.f32 r32, x32, y32");
  FROM(f16, f32, "cvt.f32.f16 r32, x16");
  FROM(f32, f64, "cvt.f64.f32 r64, x32");
  FROM(f32, f64, "cvt.ftz.f64.f32 r64, x32");
  FROM(f32, f32, "cvt.sat.f32.f32 r32, x32");
  FROM(f32, f16, "cvt.rn.satfinite.f16.f32 r16, x32");
  FROM(f32, bf16, "cvt.rn.relu.satfinite.bf16x2.f32 r32, x32, y32");
  FROM(f32, f16, "cvt.rn.ftz.sat.f16.f32 r16, x32");
  FROM(f64, f32, "cvt.rn.ftz.f32.f64 r32, x64");
  FROM(f64, f64, "cvt.sat.f64.f64 r64, x64");
  FROM(f16, f64, "cvt.f64.f16 r64, x16");
  FROM(f32, bits, "cvt.rzi.u8.f32 r32, x32");
  FROM(f32, bits, "cvt.rni.sat.s8.f32 r32, x32");
  FROM(f32, bits, "cvt.rzi.u64.f32 r64, x32");
  FROM(f64, bits, "cvt.rzi.u32.f64 r32, x64");
  FROM(f64, bits, "cvt.rzi.s16.f64 r16, x64");
  FROM(f64, bits, "cvt.rzi.s64.f64 r64, x64");
  FROM(f16, bits, "cvt.rzi.s64.f16 r64, x16");
  FROM(f16, bits, "cvt.rzi.u16.f16 r16, x16");
  // The low bits of a tf32 are not specified.
  FROM(f32, f32, "cvt.rna.tf32.f32 t0, x32; and.b32 r32, t0, 0xFFFFE000");
  ON_BITS("cvt.s64.s16 r64, x16");
  ON_BITS("cvt.s32.s8 r32, x32");
  ON_BITS("cvt.sat.s8.s32 r32, x32");
  ON_BITS("cvt.sat.u16.s64 r16, x64");
  ON_BITS("cvt.sat.s32.u32 r32, x32");
  ON_BITS("cvt.pack.sat.s16.s32 r32, x32, y32");
  ON_BITS("cvt.pack.sat.u8.s32.b32 r32, x32, y32, z32");
}

}  // namespace twinstep::probe
