#include "instruction_family.cuh"

namespace twinstep::probe {

// The ISA leaves division by zero open, and the overflow of dividing by -1, so divisors are even
// and not zero.
#define DIVISOR(width) \
  "and.b" width " y" width ", y" width ", -2; or.b" width " y" width ", y" width ", 2; "
#define UNARY(op, width) ON_BITS(op width " r" width ", x" width)
#define BINARY(op, width) ON_BITS(op width " r" width ", x" width ", y" width)
#define TERNARY(op, width) ON_BITS(op width " r" width ", x" width ", y" width ", z" width)

#define SIGNED_AND_NOT(form, op, width) \
  form(op ".s", width);                 \
  form(op ".u", width)
#define DIVIDE(op, width) ON_BITS(DIVISOR(width) op width " r" width ", x" width ", y" width)
#define ARITHMETIC(width)                   \
  BINARY("add.s", width);                   \
  BINARY("sub.s", width);                   \
  BINARY("mul.lo.s", width);                \
  TERNARY("mad.lo.s", width);               \
  UNARY("abs.s", width);                    \
  UNARY("neg.s", width);                    \
  SIGNED_AND_NOT(BINARY, "mul.hi", width);  \
  SIGNED_AND_NOT(TERNARY, "mad.hi", width); \
  SIGNED_AND_NOT(BINARY, "min", width);     \
  SIGNED_AND_NOT(BINARY, "max", width);     \
  SIGNED_AND_NOT(TERNARY, "sad", width);    \
  SIGNED_AND_NOT(DIVIDE, "div", width);     \
  SIGNED_AND_NOT(DIVIDE, "rem", width)

INSTRUCTION_FAMILY(integer_family, "integers", 80) {
  ARITHMETIC("16");
  ARITHMETIC("32");
  ARITHMETIC("64");
  BINARY("add.sat.s", "32");
  BINARY("sub.sat.s", "32");
  TERNARY("mad.hi.sat.s", "32");
  SIGNED_AND_NOT(BINARY, "mul24.lo", "32");
  SIGNED_AND_NOT(BINARY, "mul24.hi", "32");
  SIGNED_AND_NOT(TERNARY, "mad24.lo", "32");
  SIGNED_AND_NOT(TERNARY, "dp4a.s32", "32");
  SIGNED_AND_NOT(TERNARY, "dp4a.u32", "32");
  SIGNED_AND_NOT(TERNARY, "dp2a.lo.s32", "32");
  SIGNED_AND_NOT(TERNARY, "dp2a.hi.u32", "32");
  TERNARY("mad24.hi.sat.s", "32");
  ON_BITS("mul.wide.s16 r32, x16, y16");
  ON_BITS("mul.wide.u32 r64, x32, y32");
  ON_BITS("mad.wide.s32 r64, x32, y32, z64");
  ON_BITS(
      "add.cc.u32 t0, x0, y0; addc.cc.u32 t1, x1, y1; addc.u32 t2, 0, 0; mov.b64 r64, {t1, t2}");
  ON_BITS("sub.cc.u64 z64, x64, y64; subc.u64 r64, z64, 0");
  ON_BITS("mad.lo.cc.u32 t0, x0, y0, z0; madc.hi.u32 t1, x0, y0, z1; mov.b64 r64, {t0, t1}");
}

#define SHIFT(op, width) ON_BITS(op width " r" width ", x" width ", y32")
#define LOGIC(width)      \
  BINARY("and.b", width); \
  BINARY("or.b", width);  \
  BINARY("xor.b", width); \
  UNARY("not.b", width);  \
  UNARY("cnot.b", width); \
  SHIFT("shl.b", width);  \
  SIGNED_AND_NOT(SHIFT, "shr", width)
#define COUNT(op, width) ON_BITS(op width " r32, x" width)
#define FIELD "and.b32 y32, y32, 63; and.b32 z32, z32, 63; "
#define EXTRACT(op, width) ON_BITS(FIELD op width " r" width ", x" width ", y32, z32")
#define FIELDS(width)                             \
  COUNT("popc.b", width);                         \
  COUNT("clz.b", width);                          \
  UNARY("brev.b", width);                         \
  SIGNED_AND_NOT(COUNT, "bfind", width);          \
  SIGNED_AND_NOT(COUNT, "bfind.shiftamt", width); \
  SIGNED_AND_NOT(EXTRACT, "bfe", width);          \
  ON_BITS(FIELD "bfi.b" width " r" width ", x" width ", z" width ", y32, z32")

INSTRUCTION_FAMILY(bit_family, "bits", 80) {
  LOGIC("16");
  LOGIC("32");
  LOGIC("64");
  FIELDS("32");
  FIELDS("64");
  TERNARY("shf.l.wrap.b", "32");
  TERNARY("shf.l.clamp.b", "32");
  TERNARY("shf.r.wrap.b", "32");
  TERNARY("shf.r.clamp.b", "32");
  TERNARY("prmt.b", "32");
  ON_BITS("prmt.b32.f4e r32, x32, y32, z32");
  ON_BITS("prmt.b32.b4e r32, x32, y32, z32");
  ON_BITS("prmt.b32.rc8 r32, x32, y32, z32");
  ON_BITS("prmt.b32.ecl r32, x32, y32, z32");
  ON_BITS("prmt.b32.ecr r32, x32, y32, z32");
  ON_BITS("prmt.b32.rc16 r32, x32, y32, z32");
  ON_BITS("lop3.b32 r32, x32, y32, z32, 0xE8");
  ON_BITS("lop3.b32 r32, x32, y32, z32, 0x1B");
  BINARY("bmsk.clamp.b", "32");
  BINARY("bmsk.wrap.b", "32");
  SIGNED_AND_NOT(BINARY, "szext.wrap", "32");
  SIGNED_AND_NOT(BINARY, "szext.clamp", "32");
  ON_BITS("and.b32 y32, y32, 31; rem.s32 z32, z32, 8; fns.b32 r32, x32, y32, z32");
}

#define TEST(format, test) FROM(format, bits, test "; selp.b32 r32, 1, 0, p")
#define ORDERED(format, type, width)                       \
  TEST(format, "setp.eq." type " p, x" width ", y" width); \
  TEST(format, "setp.ne." type " p, x" width ", y" width); \
  TEST(format, "setp.lt." type " p, x" width ", y" width); \
  TEST(format, "setp.ge." type " p, x" width ", y" width)
#define UNORDERED(format, type, width)                      \
  ORDERED(format, type, width);                             \
  TEST(format, "setp.neu." type " p, x" width ", y" width); \
  TEST(format, "setp.leu." type " p, x" width ", y" width); \
  TEST(format, "setp.gtu." type " p, x" width ", y" width); \
  TEST(format, "setp.nan." type " p, x" width ", y" width)

INSTRUCTION_FAMILY(comparison_family, "comparisons", 80) {
  ORDERED(bits, "s16", "16");
  ORDERED(bits, "s32", "32");
  ORDERED(bits, "u32", "32");
  ORDERED(bits, "s64", "64");
  ORDERED(bits, "u64", "64");
  UNORDERED(f16, "f16", "16");
  UNORDERED(f32, "f32", "32");
  UNORDERED(f32, "ftz.f32", "32");
  UNORDERED(f64, "f64", "64");
  TEST(f32, "testp.finite.f32 p, x32");
  TEST(f32, "testp.normal.f32 p, x32");
  TEST(f32, "testp.infinite.f32 p, x32");
  TEST(f32, "testp.subnormal.f32 p, x32");
  TEST(f64, "testp.normal.f64 p, x64");
  TEST(f64, "testp.notanumber.f64 p, x64");
  FROM(f16, bits, "set.neu.ftz.f16x2.f16x2 r32, x32, y32");
  FROM(f32, bits, "slct.ftz.b32.f32 r32, x32, y32, z32");
  TEST(f64, "testp.subnormal.f64 p, x64");
  TEST(bits, "setp.lt.s32 q, x32, z32; setp.gt.xor.u32 p, x32, y32, !q");
  FROM(f32, bits, "set.lt.f32.f32 r32, x32, y32");
  FROM(f16, bits, "set.gt.u32.f16x2 r32, x32, y32");
  FROM(f32, bits, "slct.b32.f32 r32, x32, y32, z32");
}

}  // namespace twinstep::probe
