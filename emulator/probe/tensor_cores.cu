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

/// The second product adds to the sums of the first, with other factors.
#define TWICE(text, factors, ...)                                                    \
  PROBE(ZEROS "mma.sync.aligned." text " {t0, t1, t2, t3}, " factors                 \
              ", {t4, t4, t4, t4}; "                                                 \
              "mov.b32 z0, y1; mma.sync.aligned." text " {t0, t1, t2, t3}, " factors \
              ", {t0, t1, t2, t3}; mov.b64 r64, {t0, t3}",                           \
        __VA_ARGS__)
/// Each sum has one product that is not zero, of any two numbers: subnormal, huge or special.
#define ONE_TERM(type, shape, mask)                                       \
  PROBE(ZEROS                                                             \
        "mov.u32 t0, %%laneid; and.b32 t0, t0, 3; setp.eq.u32 p, t0, 0; " \
        "selp.b32 t0, " mask                                              \
        ", 0, p; and.b32 x0, x0, t0; and.b32 y0, y0, t0; "                \
        "mma.sync.aligned." shape ".row.col.f32." #type "." #type         \
        ".f32 {t0, t1, t2, t3}, "                                         \
        "{x0, t4}, {y0}, {t4, t4, t4, t4}; mov.b64 r64, {t0, t1}",        \
        {Format::type}, {Format::f32})

INSTRUCTION_FAMILY(mma_family, "mma", 80) {
  BOTH_HALVES("m16n8k16.row.col.f32.f16.f16.f32", {Format::f16, Range::unit},
              SUM_RULE(f32, 16, 0x1p-23));
  BOTH_HALVES("m16n8k16.row.col.f32.bf16.bf16.f32", {Format::bf16, Range::unit},
              SUM_RULE(f32, 16, 0x1p-23));
  BOTH_HALVES("m16n8k8.row.col.f32.tf32.tf32.f32", {Format::tf32, Range::unit},
              SUM_RULE(f32, 8, 0x1p-23));
  BOTH_HALVES("m16n8k32.row.col.s32.s8.u8.s32", {}, {});
  BOTH_HALVES("m16n8k64.row.col.s32.u4.s4.s32", {}, {});
  BOTH_HALVES("m16n8k256.row.col.s32.b1.b1.s32.and.popc", {}, {});
  // The low bits of these operands are not zero.
  MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "t0", "t3", {Format::f32, Range::unit},
      SUM_RULE(f32, 8, 0x1p-23));
  TWICE("m16n8k16.row.col.f32.f16.f16.f32", "{x0, x1, y0, y1}, {z0, z1}",
        {Format::f16, Range::unit}, SUM_RULE(f32, 32, 0x1p-23));
  TWICE("m16n8k16.row.col.f32.bf16.bf16.f32", "{x0, x1, y0, y1}, {z0, z1}",
        {Format::bf16, Range::unit}, SUM_RULE(f32, 32, 0x1p-23));
  TWICE("m16n8k8.row.col.f32.f16.f16.f32", "{x0, x1}, {z0}", {Format::f16, Range::unit},
        SUM_RULE(f32, 16, 0x1p-23));
  TWICE("m16n8k8.row.col.f32.bf16.bf16.f32", "{x0, x1}, {z0}", {Format::bf16, Range::unit},
        SUM_RULE(f32, 16, 0x1p-23));
  TWICE("m16n8k8.row.col.f32.tf32.tf32.f32", "{x0, x1, y0, y1}, {z0, z1}",
        {Format::tf32, Range::unit}, SUM_RULE(f32, 16, 0x1p-23));
  TWICE("m16n8k4.row.col.f32.tf32.tf32.f32", "{x0, x1}, {z0}", {Format::tf32, Range::unit},
        SUM_RULE(f32, 8, 0x1p-23));
  TWICE("m16n8k16.row.col.s32.u8.s8.s32", "{x0, x1}, {z0}", {}, {});
  ON_BITS(
      "mma.sync.aligned.m8n8k16.row.col.satfinite.s32.s8.s8.s32 {t0, t1}, {x0}, {x1}, {y0, z0}; "
      "mov.b64 r64, {t0, t1}");
  ONE_TERM(f16, "m16n8k8", "0xFFFF");
  ONE_TERM(bf16, "m16n8k8", "0xFFFF");
  ONE_TERM(tf32, "m16n8k4", "0xFFFFE000");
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

#define HELD(load, low, high)                                                                     \
  ON_BITS(                                                                                        \
      "st.global.v2.b64 [g], {x64, y64}; not.b64 x64, x64; st.global.v2.b64 [g+16], {z64, x64}; " \
      "bar.warp.sync -1; wmma.load." load ", [warp_g]; mov.b64 r64, {" low ", " high "}")
#define SUMS_HELD(shape, low, high) HELD("c.sync.aligned.row." shape ".global.f32 " SUMS, low, high)
#define FACTOR_HELD(which, shape, type, registers, low, high) \
  HELD(which ".sync.aligned.row." shape ".global." type " " registers, low, high)

INSTRUCTION_FAMILY(wmma_family, "wmma", 80) {
  PROBE(WMMA("m16n16k16", "f16", A_OF_8, B_OF_8, "row", "col", "f32.f32", "0"),
        {Format::f16, Range::unit}, SUM_RULE(f32, 16, 0x1p-23));
  PROBE(WMMA("m16n16k16", "f16", A_OF_8, B_OF_8, "col", "col", "f32.f32", "8"),
        {Format::f16, Range::unit}, SUM_RULE(f32, 16, 0x1p-23));
  PROBE(WMMA("m16n16k16", "bf16", A_OF_4, B_OF_4, "row", "row", "f32.bf16.bf16.f32", "16"),
        {Format::bf16, Range::unit}, SUM_RULE(f32, 16, 0x1p-23));
  PROBE(WMMA("m16n16k8", "tf32", A_OF_4, B_OF_4, "row", "row", "f32.tf32.tf32.f32", "24"),
        {Format::tf32, Range::unit}, SUM_RULE(f32, 8, 0x1p-23));
  // The ISA leaves these layouts open, but kernels that scale or mask a fragment rely on them.
  SUMS_HELD("m16n16k16", "t16", "t18");
  SUMS_HELD("m16n16k16", "t21", "t23");
  SUMS_HELD("m32n8k16", "t17", "t22");
  SUMS_HELD("m32n8k16", "t19", "t20");
  SUMS_HELD("m8n32k16", "t17", "t22");
  SUMS_HELD("m8n32k16", "t19", "t20");
  FACTOR_HELD("a", "m16n16k16", "f16", A_OF_8, "t1", "t6");
  FACTOR_HELD("b", "m16n16k16", "f16", A_OF_8, "t1", "t6");
  FACTOR_HELD("a", "m16n16k16", "bf16", A_OF_4, "t1", "t2");
  FACTOR_HELD("b", "m16n16k16", "bf16", A_OF_4, "t1", "t2");
  FACTOR_HELD("a", "m16n16k8", "tf32", A_OF_4, "t1", "t2");
  FACTOR_HELD("b", "m16n16k8", "tf32", A_OF_4, "t1", "t2");
}

}  // namespace twinstep::probe
