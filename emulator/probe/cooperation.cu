// Instructions that involve other threads or memory. No probe depends on the order of threads.
#include "instruction_family.cuh"

namespace twinstep::probe {

#define SHUFFLE(mode, clamp)                                                    \
  ON_BITS("and.b32 y32, y32, 31; shfl.sync." mode ".b32 t0|p, x32, y32, " clamp \
          ", -1; "                                                              \
          "selp.b32 t1, 1, 0, p; mov.b64 r64, {t0, t1}")
#define VOTE(mode) \
  ON_BITS("setp.ne.u32 q, y32, 0; vote.sync." mode ".pred p, q, -1; selp.b32 r32, 1, 0, p")

INSTRUCTION_FAMILY(warp_family, "warps", 80) {
  SHUFFLE("idx", "0x1F");
  SHUFFLE("idx", "0x181F");
  SHUFFLE("up", "0");
  SHUFFLE("up", "0x1000");
  SHUFFLE("down", "0x1F");
  SHUFFLE("down", "0x181F");
  SHUFFLE("bfly", "0x1F");
  SHUFFLE("bfly", "0x101F");
  VOTE("all");
  VOTE("any");
  VOTE("uni");
  ON_BITS("setp.lt.s32 p, x32, y32; vote.sync.ballot.b32 r32, p, -1");
  ON_BITS("match.any.sync.b32 r32, x32, -1");
  ON_BITS("match.any.sync.b64 r32, y64, -1");
  ON_BITS("setp.gt.u32 p, y32, 2; selp.b32 t0, 1, 0, p; match.all.sync.b32 r32, t0, -1");
  ON_BITS("redux.sync.add.u32 r32, x32, -1");
  ON_BITS("redux.sync.min.s32 r32, x32, -1");
  ON_BITS("redux.sync.max.u32 r32, y32, -1");
  ON_BITS("redux.sync.xor.b32 r32, x32, -1");
  ON_BITS("mov.u32 t0, %%lanemask_lt; mov.u32 t1, %%laneid; mov.b64 r64, {t0, t1}");
  ON_BITS("movmatrix.sync.aligned.m8n8.trans.b16 r32, x32");
}

/// The same lane's memory in the block's other warp.
#define OPPOSITE \
  "mov.u32 t0, %%tid.x; setp.lt.u32 p, t0, 32; selp.s32 t0, 512, -512, p; add.s32 t0, s, t0; "

INSTRUCTION_FAMILY(barrier_family, "barriers", 80) {
  ON_BITS("setp.lt.s32 p, x32, y32; bar.red.popc.u32 r32, 0, p");
  ON_BITS("setp.ne.s32 q, y32, 0; bar.red.and.pred p, 1, q; selp.b32 r32, 1, 0, p");
  ON_BITS("setp.eq.s32 q, y32, 1; barrier.red.or.pred p, 2, 64, q; selp.b32 r32, 1, 0, p");
  ON_BITS(OPPOSITE "st.shared.b64 [s], x64; bar.sync 3, 64; ld.shared.b64 r64, [t0]; bar.sync 0");
  ON_BITS(
      "mbarrier.init.shared.b64 [s], 2; mbarrier.arrive.shared.b64 x64, [s]; "
      "mbarrier.test_wait.shared.b64 p, [s], x64; mbarrier.arrive.shared.b64 y64, [s]; "
      "mbarrier.test_wait.shared.b64 q, [s], y64; mbarrier.inval.shared.b64 [s]; "
      "selp.b32 t0, 1, 0, p; selp.b32 t1, 1, 0, q; mov.b64 r64, {t0, t1}");
}

#define IN_SPACE(format, space, at, op, width, more)                                          \
  FROM(format, format,                                                                        \
       "st." space ".b" width " [" at "], x" width "; atom." space "." op " x" width ", [" at \
       "], y" width more "; ld." space ".b" width " r" width ", [" at "]")
#define ATOMIC(format, op, width, more)             \
  IN_SPACE(format, "global", "g", op, width, more); \
  IN_SPACE(format, "shared", "s", op, width, more)

INSTRUCTION_FAMILY(atomic_family, "atomics", 80) {
  ATOMIC(bits, "add.u32", "32", "");
  ATOMIC(bits, "add.u64", "64", "");
  ATOMIC(bits, "min.s32", "32", "");
  ATOMIC(bits, "max.u64", "64", "");
  ATOMIC(bits, "inc.u32", "32", "");
  ATOMIC(bits, "dec.u32", "32", "");
  ATOMIC(bits, "and.b32", "32", "");
  ATOMIC(bits, "xor.b64", "64", "");
  ATOMIC(bits, "exch.b32", "32", "");
  ATOMIC(bits, "cas.b16", "16", ", z16");
  ATOMIC(bits, "cas.b64", "64", ", z64");
  ATOMIC(f32, "add.f32", "32", "");
  ATOMIC(f64, "add.f64", "64", "");
  ATOMIC(f16, "add.noftz.f16", "16", "");
  ATOMIC(f16, "add.noftz.f16x2", "32", "");
  ON_BITS("st.global.b32 [g], x32; atom.acq_rel.gpu.global.or.b32 r32, [g], y32");
  ON_BITS(
      "st.global.b32 [g], x32; red.global.add.s32 [g], y32; fence.sc.gpu; ld.volatile.global.b32 "
      "r32, [g]");
}

#define STORED "st.global.v2.b64 [g], {x64, y64}; "
#define STAGED "st.shared.v2.b64 [s], {x64, y64}; bar.warp.sync -1; "
#define MATRICES(form, low, high)                      \
  ON_BITS(STAGED "ldmatrix.sync.aligned.m8n8.x4" form  \
                 ".shared.b16 {t0, t1, t2, t3}, [s]; " \
                 "mov.b64 r64, {" low ", " high "}")

INSTRUCTION_FAMILY(memory_family, "memory", 80) {
  ON_BITS(STORED "ld.global.s8 r32, [g+9]");
  ON_BITS(STORED "ld.global.cg.s16 r64, [g+6]");
  ON_BITS(STORED "st.global.u8 [g+3], z32; ld.global.b64 r64, [g]");
  ON_BITS(STORED "ld.global.v4.b32 {t0, t1, t2, t3}, [g]; mov.b64 r64, {t3, t1}");
  ON_BITS(STAGED "cvt.u64.u32 z64, s; cvta.shared.u64 z64, z64; ld.u16 r32, [z64+10]");
  ON_BITS("cvta.global.u64 z64, g; isspacep.shared p, z64; selp.b32 r32, x32, y32, p");
  ON_BITS(
      ".local .align 8 .b8 own[16]; st.local.b64 [own], x64; st.local.b64 [own+8], y64; "
      "and.b64 z64, z64, 15; mov.u64 x64, own; add.u64 x64, x64, z64; ld.local.u8 r32, [x64]");
  ON_BITS(STORED
          "membar.gl; and.b32 z32, z32, 12; cp.async.cg.shared.global [s], [g], 16, z32; "
          "cp.async.wait_all; ld.shared.v2.b64 {x64, y64}, [s]; xor.b64 r64, x64, y64");
  MATRICES("", "t0", "t1");
  MATRICES("", "t2", "t3");
  MATRICES(".trans", "t0", "t3");
}

}  // namespace twinstep::probe
