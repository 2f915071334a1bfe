#include "instruction_family.cuh"

namespace twinstep::probe {

#define SCALAR(op)                                          \
  ON_BITS(op ".s32.s32.s32.sat r32, x32, y32");             \
  ON_BITS(op ".u32.s32.u32.sat r32, x32.b1, y32.h1");       \
  ON_BITS(op ".s32.u32.s32.add r32, x32.h0, y32.b3, z32");  \
  ON_BITS(op ".s32.s32.s32.sat.max r32, x32, y32.b2, z32"); \
  ON_BITS(op ".u32.u32.u32.sat r32.b0, x32.b2, y32.b0, z32")
#define PACKED(op)                                                    \
  ON_BITS(op "2.s32.s32.s32.sat r32, x32, y32, z32");                 \
  ON_BITS(op "2.u32.s32.u32 r32.h0, x32.h21, y32.h03, z32");          \
  ON_BITS(op "2.s32.u32.s32.add r32, x32, y32, z32");                 \
  ON_BITS(op "4.u32.u32.u32.sat r32, x32, y32, z32");                 \
  ON_BITS(op "4.s32.s32.s32.sat r32.b20, x32.b7204, y32.b1356, z32"); \
  ON_BITS(op "4.u32.u32.s32.add r32.b310, x32, y32, z32")
#define BOTH(op) \
  SCALAR(op);    \
  PACKED(op)

INSTRUCTION_FAMILY(video_family, "video", 80) {
  BOTH("vadd");
  BOTH("vsub");
  BOTH("vabsdiff");
  BOTH("vmin");
  BOTH("vmax");
  PACKED("vavrg");
  ON_BITS("vshl.u32.u32.u32.clamp r32, x32, y32.b0");
  ON_BITS("vshl.s32.s32.u32.wrap.add r32, x32.h0, y32, z32");
  ON_BITS("vshr.s32.s32.u32.clamp r32, x32, y32");
  ON_BITS("vshr.u32.u32.u32.wrap.add r32, x32.h1, y32, z32");
  ON_BITS("vset.s32.u32.lt r32, x32, y32");
  ON_BITS("vset.u32.u32.ge.add r32, x32.b1, y32.b2, z32");
  ON_BITS("vset2.s32.s32.le r32, x32, y32, z32");
  ON_BITS("vset4.u32.u32.gt.add r32, x32, y32, z32");
}

}  // namespace twinstep::probe
