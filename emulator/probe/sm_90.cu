// What compute capability 9.0 adds, of the instructions that the emulator runs.
#include "instruction_family.cuh"

namespace twinstep::probe {

#define BF16(pair, width)                                                                     \
  FROM(bf16, bf16, "add.rn.bf16" pair " r" width ", x" width ", y" width);                    \
  FROM(bf16, bf16, "sub.rn.bf16" pair " r" width ", x" width ", y" width);                    \
  FROM(bf16, bf16, "mul.rn.bf16" pair " r" width ", x" width ", y" width);                    \
  FROM(bf16, bf16,                                                                            \
       "st.global.b" width " [g], x" width "; red.global.add.noftz.bf16" pair " [g], y" width \
       "; ld.volatile.global.b" width " r" width ", [g]")
#define STORES_MATRICES(form)                   \
  ON_BITS("stmatrix.sync.aligned.m8n8.x4" form  \
          ".shared.b16 [s], {x0, x1, y0, y1}; " \
          "bar.warp.sync -1; ld.shared.v2.b64 {x64, y64}, [s]; sub.s64 r64, x64, y64")

INSTRUCTION_FAMILY(sm_90_family, "sm_90", 90) {
  BF16("", "16");
  BF16("x2", "32");
  FROM(bf16, bits, "setp.ltu.bf16 p, x16, y16; selp.b32 r32, 1, 0, p");
  FROM(bf16, bits, "set.ge.bf16x2.bf16x2 r32, x32, y32");
  PROBE("tanh.approx.bf16x2 r32, x32", {Format::bf16}, {Format::bf16, 0, 0x1p-7});
  PROBE("ex2.approx.ftz.bf16x2 r32, x32", {Format::bf16}, {Format::bf16, 0x1p-6, 0});
  FROM(bf16, bits, "cvt.rni.s32.bf16 r32, x16");
  FROM(bf16, bits, "cvt.rzi.u64.bf16 r64, x16");
  FROM(bf16, bf16, "cvt.rmi.bf16.bf16 r16, x16");
  FROM(bits, bf16, "cvt.rn.bf16.s32 r16, x32");
  FROM(bits, bf16, "cvt.rp.bf16.u64 r16, x64");
  FROM(f64, bf16, "cvt.rn.bf16.f64 r16, x64");
  FROM(f32, bf16, "cvt.rm.bf16.f32 r16, x32");
  FROM(f16, bf16, "cvt.rn.bf16.f16 r16, x16");
  FROM(bf16, f16, "cvt.rn.f16.bf16 r16, x16");
  FROM(bf16, f32, "cvt.f32.bf16 r32, x16");
  FROM(bf16, f64, "cvt.f64.bf16 r64, x16");
  FROM(f32, f32, "cvt.rn.tf32.f32 t0, x32; and.b32 r32, t0, 0xFFFFE000");
  FROM(f32, f32, "cvt.rz.relu.tf32.f32 t0, x32; and.b32 r32, t0, 0xFFFFE000");
  ON_BITS("add.s16x2 r32, x32, y32");
  ON_BITS("min.u16x2 r32, x32, y32");
  ON_BITS("max.relu.s16x2 r32, x32, y32");
  ON_BITS("min.relu.s32 r32, x32, y32");
  ON_BITS("elect.sync t0|p, -1; vote.sync.ballot.b32 t1, p, -1; popc.b32 r32, t1");
  FROM(f32, f32,
       "st.global.b64 [g], x64; atom.global.add.v2.f32 {t0, t1}, [g], {y0, y1}; "
       "ld.volatile.global.b64 r64, [g]");
  STORES_MATRICES("");
  STORES_MATRICES(".trans");
}

}  // namespace twinstep::probe
