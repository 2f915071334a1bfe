// What compute capabilities 8.6 and 8.9 add.
#include "instruction_family.cuh"

namespace twinstep::probe {

// Results are widened again, so that any NaN equals any other.
#define FP8(type)                                                                                \
  FROM(bits, f16, "cvt.rn.f16x2." type " r32, x16");                                             \
  FROM(f32, f16, "cvt.rn.satfinite." type ".f32 z16, x32, y32; cvt.rn.f16x2." type " r32, z16"); \
  FROM(f32, f16,                                                                                 \
       "cvt.rn.satfinite.relu." type ".f32 z16, x32, y32; cvt.rn.f16x2." type " r32, z16");      \
  FROM(f16, f16, "cvt.rn.satfinite." type ".f16x2 z16, x32; cvt.rn.f16x2." type " r32, z16")

/// The operands are below 1. An sm_89 keeps only 13 bits of the sum of the 32 products.
#define FP8_MMA(type, mask)                                                                      \
  PROBE("and.b64 x64, x64, " mask "; and.b64 y64, y64, " mask "; and.b64 z64, z64, " mask        \
        "; mov.b64 {x0, x1}, x64; mov.b64 {y0, y1}, y64; mov.b64 {z0, z1}, z64; mov.b32 t4, 0; " \
        "mma.sync.aligned.m16n8k32.row.col.f32." type "." type                                   \
        ".f32 {t0, t1, t2, t3}, "                                                                \
        "{x0, x1, y0, y1}, {z0, z1}, {t4, t4, t4, t4}; mov.b64 r64, {t0, t3}",                   \
        {Format::f64, Range::unit}, {Format::f32, 0, 2 * 32 * 0x1p-13})

INSTRUCTION_FAMILY(sm_89_family, "sm_89", 89) {
  FP8("e4m3x2");
  FP8("e5m2x2");
  FP8_MMA("e4m3", "0xB7B7B7B7B7B7B7B7");
  FP8_MMA("e5m2", "0xBBBBBBBBBBBBBBBB");
  FROM(f32, f32, "min.xorsign.abs.f32 r32, x32, y32");
  FROM(f32, f32, "max.ftz.NaN.xorsign.abs.f32 r32, x32, y32");
  FROM(f16, f16, "max.xorsign.abs.f16x2 r32, x32, y32");
  FROM(bf16, bf16, "min.NaN.xorsign.abs.bf16 r16, x16, y16");
}

}  // namespace twinstep::probe
