#include "instruction_family.cuh"

namespace twinstep::probe {

/// The ISA leaves the order and the rounding of the sum open. Each of the k products, all below 1,
/// may lose a last place of a sum as large as k, on each of the two devices.
#define SUM_RULE(format, k, last_place) \
  { Format::format, 0, 2.0 * (k) * (k) * (last_place) }

#define ZEROS "mov.b32 t4, 0; "
#define MMA(text, low, high, ...)                                   \
  PROBE(ZEROS "mma.sync.aligned." text                              \
              " {t0, t1, t2, t3}, {x0, x1, y0, y1}, {z0, z1}, "     \
              "{t4, t4, t4, t4}; mov.b64 r64, {" low ", " high "}", \
        __VA_ARGS__)
#define BOTH_HALVES(text, ...)        \
  MMA(text, "t0", "t1", __VA_ARGS__); \
  MMA(text, "t2", "t3", __VA_ARGS__)

INSTRUCTION_FAMILY(mma_family, "mma", 80) {
  BOTH_HALVES("m16n8k16.row.col.f32.f16.f16.f32", {Format::f16, Range::unit},
              SUM_RULE(f32, 16, 0x1p-23));
  BOTH_HALVES("m16n8k16.row.col.f32.bf16.bf16.f32", {Format::bf16, Range::unit},
              SUM_RULE(f32, 16, 0x1p-23));
  BOTH_HALVES("m16n8k8.row.col.f32.tf32.tf32.f32", {Format::tf32, Range::unit},
              SUM_RULE(f32, 8, 0x1p-23));
  BOTH_HALVES("m16n8k32.row.col.s32.s8.u8.s32", {}, {});
  PROBE(
      "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {t0, t1}, {x0, x1}, {y0}, {z0, z1}; "
      "mov.b64 r64, {t0, t1}",
      {Format::f16, Range::unit}, SUM_RULE(f16, 9, 0x1p-10));
  PROBE("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {r64, x64}, {x64}, {y64}, {z64, z64}",
        {Format::f64, Range::unit}, SUM_RULE(f64, 5, 0x1p-52));
}

// A fragment's layout is the device's own, so matrices go in and out through memory. The warp's
// shared memory is both A and B.
#define A_OF_4 "{t0, t1, t2, t3}"
#define B_OF_4 "{t8, t9, t10, t11}"
#define A_OF_8 "{t0, t1, t2, t3, t4, t5, t6, t7}"
#define B_OF_8 "{t8, t9, t10, t11, t12, t13, t14, t15}"
#define SUMS "{t16, t17, t18, t19, t20, t21, t22, t23}"
#define WMMA(shape, type, a, b, a_order, b_order, types, offset)                          \
  "st.shared.v2.b64 [s], {x64, y64}; bar.warp.sync -1; mov.b32 z32, 0; "                  \
  "wmma.load.a.sync.aligned." a_order "." shape ".shared." type " " a                     \
  ", [warp_s]; "                                                                          \
  "wmma.load.b.sync.aligned." b_order "." shape ".shared." type " " b                     \
  ", [warp_s]; "                                                                          \
  "wmma.mma.sync.aligned." a_order "." b_order "." shape "." types " " SUMS ", " a ", " b \
  ", {z32, z32, z32, z32, z32, z32, z32, z32}; "                                          \
  "wmma.store.d.sync.aligned.row." shape ".global.f32 [warp_g], " SUMS                    \
  "; "                                                                                    \
  "bar.warp.sync -1; ld.global.b64 r64, [g+" offset "]"

INSTRUCTION_FAMILY(wmma_family, "wmma", 80) {
  PROBE(WMMA("m16n16k16", "f16", A_OF_8, B_OF_8, "row", "col", "f32.f32", "0"),
        {Format::f16, Range::unit}, SUM_RULE(f32, 16, 0x1p-23));
  PROBE(WMMA("m16n16k16", "f16", A_OF_8, B_OF_8, "col", "col", "f32.f32", "8"),
        {Format::f16, Range::unit}, SUM_RULE(f32, 16, 0x1p-23));
  PROBE(WMMA("m16n16k16", "bf16", A_OF_4, B_OF_4, "row", "row", "f32.bf16.bf16.f32", "16"),
        {Format::bf16, Range::unit}, SUM_RULE(f32, 16, 0x1p-23));
  PROBE(WMMA("m16n16k8", "tf32", A_OF_4, B_OF_4, "row", "row", "f32.tf32.tf32.f32", "24"),
        {Format::tf32, Range::unit}, SUM_RULE(f32, 8, 0x1p-23));
}

}  // namespace twinstep::probe
