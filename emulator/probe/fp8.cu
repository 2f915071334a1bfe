// Compiled for compute capability 8.9, which the other families do not need.
#include "instruction_family.cuh"

namespace twinstep::probe {

// Results are widened again, so that any NaN equals any other.
#define FP8(type)                                                                                \
  FROM(bits, f16, "cvt.rn.f16x2." type " r32, x16");                                             \
  FROM(f32, f16, "cvt.rn.satfinite." type ".f32 z16, x32, y32; cvt.rn.f16x2." type " r32, z16"); \
  FROM(f32, f16,                                                                                 \
       "cvt.rn.satfinite.relu." type ".f32 z16, x32, y32; cvt.rn.f16x2." type " r32, z16");      \
  FROM(f16, f16, "cvt.rn.satfinite." type ".f16x2 z16, x32; cvt.rn.f16x2." type " r32, z16")

INSTRUCTION_FAMILY(fp8_family, "fp8", 89) {
  FP8("e4m3x2");
  FP8("e5m2x2");
}

}  // namespace twinstep::probe
