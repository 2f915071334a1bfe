// The pieces of flash attention: a warp's 16 rows in registers, a block's tile in shared memory,
// and their products. bf16 runs on tensor cores. fp32 keeps all its bits, and so runs on plain
// cores.
#pragma once

#include "fused/launching.cuh"

#include <type_traits>

namespace fused {

constexpr int warp_rows = 16;
constexpr int tile_rows = warps_per_block * warp_rows;

/// 16 rows of `Columns`, as mma lays out its accumulators. A lane holds two rows, 8 apart, and two
/// neighbours out of every 8 columns. The four lanes of a quad share their rows.
template <int Columns>
struct Fragment {
  float values[Columns / 8][2][2] = {};

  /// Calls `visit(value, which of the lane's two rows, column)`.
  template <class Visitor>
  __device__ void for_each(Visitor visit) {
#pragma unroll
    for (int group = 0; group < Columns / 8; ++group) {
#pragma unroll
      for (int i = 0; i < 4; ++i)
        visit(values[group][i / 2][i % 2], i / 2, 8 * group + lane() % 4 * 2 + i % 2);
    }
  }

  /// Calls `visit(value, the other's value, which row, column)`.
  template <class Visitor>
  __device__ void zip(const Fragment& other, Visitor visit) {
#pragma unroll
    for (int group = 0; group < Columns / 8; ++group) {
#pragma unroll
      for (int i = 0; i < 4; ++i)
        visit(values[group][i / 2][i % 2], other.values[group][i / 2][i % 2], i / 2,
              8 * group + lane() % 4 * 2 + i % 2);
    }
  }
};

/// The row within a fragment that is the first or the second of this lane.
__device__ inline int row_of(int half) { return lane() / 4 + 8 * half; }

__device__ inline float quad_sum(float value) {
  value += __shfl_xor_sync(~0U, value, 1);
  return value + __shfl_xor_sync(~0U, value, 2);
}

__device__ inline float quad_max(float value) {
  value = fmaxf(value, __shfl_xor_sync(~0U, value, 1));
  return fmaxf(value, __shfl_xor_sync(~0U, value, 2));
}

/// One head of one sequence. Rows past its end read as zeros, and are not written.
template <class T>
struct Sequence {
  __device__ Sequence(const Heads<T>& heads, int batch, int head, int rows)
      : first(heads.row(batch, 0, head)), stride(heads.time_stride), length(rows) {}

  template <int Width>
  __device__ Fragment<Width> load(int first_row) const {
    Fragment<Width> fragment;
    for_each_pair(fragment, first_row, [](float(&pair)[2], T* place) {
      auto loaded = Pack<T, 2>::load(place);
      for (int i = 0; i < 2; ++i) pair[i] = float(loaded[i]);
    });
    return fragment;
  }

  template <int Width>
  __device__ void store(Fragment<Width>& fragment, int first_row, float factor = 1) const {
    for_each_pair(fragment, first_row, [=](float(&pair)[2], T* place) {
      Pack<T, 2>{T(pair[0] * factor), T(pair[1] * factor)}.store(place);
    });
  }

  template <int Width, class Visitor>
  __device__ void for_each_pair(Fragment<Width>& fragment, int first_row, Visitor visit) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = first_row + row_of(half);
      if (row >= length) continue;
#pragma unroll
      for (int group = 0; group < Width / 8; ++group)
        visit(fragment.values[group][half], first + row * stride + 8 * group + lane() % 4 * 2);
    }
  }

  T* first;
  std::int64_t stride;
  int length;
};

/// Each row is padded by one pack, so that eight of them start in different banks.
template <class T, int Width>
struct alignas(16) Tile {
  T rows[tile_rows][Width + Pack<T>::count];

  /// Starts to copy, with the whole block. `wait_for_tiles` finishes that.
  __device__ void fetch(const Sequence<T>& from, int first_row) {
    constexpr int packs = Width / Pack<T>::count;
    for (int index = threadIdx.x; index < tile_rows * packs; index += block_size) {
      const int row = index / packs, column = index % packs * Pack<T>::count;
      const T* source = from.first + min(first_row + row, from.length - 1) * from.stride + column;
      const int bytes = first_row + row < from.length ? 16 : 0;  // The rest becomes zeros.
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address(row, column)),
                   "l"(source), "r"(bytes)
                   : "memory");
    }
  }

  __device__ unsigned address(int row, int column) const {
    return __cvta_generic_to_shared(&rows[row][column]);
  }
};

__device__ inline void wait_for_tiles() {
  asm volatile("cp.async.wait_all;" ::: "memory");
  __syncthreads();
}

__device__ inline unsigned round_pair(const float (&pair)[2]) {
  unsigned packed;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(packed) : "f"(pair[1]), "f"(pair[0]));
  return packed;
}

__device__ inline void mma(float (&c)[2][2], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0][0]), "+f"(c[0][1]), "+f"(c[1][0]), "+f"(c[1][1])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

/// c += a b for the 16 terms from `k` and the 16 columns from `n`.
template <bool Transposed, int N, int K, int Width>
__device__ __forceinline__ void add_square(Fragment<N>& c, const Fragment<K>& a,
                                           const Tile<__nv_bfloat16, Width>& b, int k, int n) {
  const auto &low = a.values[k / 8], &high = a.values[k / 8 + 1];
  const unsigned left[] = {round_pair(low[0]), round_pair(low[1]), round_pair(high[0]),
                           round_pair(high[1])};
  unsigned right[4];
  if constexpr (Transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(right[0]), "=r"(right[1]), "=r"(right[2]), "=r"(right[3])
                 : "r"(b.address(n + lane() % 8 + lane() / 16 * 8, k + lane() / 8 % 2 * 8))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(right[0]), "=r"(right[1]), "=r"(right[2]), "=r"(right[3])
                 : "r"(b.address(k + lane() % 16, n + lane() / 16 * 8))
                 : "memory");
  }
  mma(c.values[n / 8], left, right[0], right[1]);
  mma(c.values[n / 8 + 1], left, right[2], right[3]);
}

/// The same in fp32. Each lane of a quad passes its terms of `a` round in turn.
template <bool Transposed, int N, int K, int Width>
__device__ __forceinline__ void add_square(Fragment<N>& c, const Fragment<K>& a,
                                           const Tile<float, Width>& b, int k, int n) {
#pragma unroll 1
  for (int turn = 0; turn < 16; ++turn) {
    const int term = k + turn;
    const auto own = [&](int half) {
      const auto &low = a.values[k / 8][half], &high = a.values[k / 8 + 1][half];
      return turn < 8 ? (turn % 2 == 0 ? low[0] : low[1]) : (turn % 2 == 0 ? high[0] : high[1]);
    };
    const float left[] = {__shfl_sync(~0U, own(0), turn % 8 / 2, 4),
                          __shfl_sync(~0U, own(1), turn % 8 / 2, 4)};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int column = n + i / 2 * 8 + lane() % 4 * 2 + i % 2;
      const float right = Transposed ? b.rows[column][term] : b.rows[term][column];
      for (int half = 0; half < 2; ++half)
        c.values[n / 8 + i / 2][half][i % 2] += left[half] * right;
    }
  }
}

/// a b', from the tile's first `live` rows. Later columns may be left at zero.
template <class T, int Width>
__device__ __forceinline__ Fragment<tile_rows> times_transposed(const Fragment<Width>& a,
                                                                const Tile<T, Width>& b, int live) {
  Fragment<tile_rows> c;
#pragma unroll
  for (int n = 0; n < tile_rows; n += 16) {
#pragma unroll
    for (int k = 0; k < Width; k += 16) {
      if (n < live) add_square<true>(c, a, b, k, n);
    }
  }
  return c;
}

/// c += a b, where only the first `live` columns of `a` are not zero.
template <class T, int Width>
__device__ __forceinline__ void add_product(Fragment<Width>& c, const Fragment<tile_rows>& a,
                                            const Tile<T, Width>& b, int live) {
#pragma unroll
  for (int k = 0; k < tile_rows; k += 16) {
#pragma unroll
    for (int n = 0; n < Width; n += 16) {
      if (k < live) add_square<false>(c, a, b, k, n);
    }
  }
}

struct AttentionSizes {
  explicit AttentionSizes(Step& s)
      : time(s.dim("T")),
        heads(s.dim("KV") * s.dim("G")),
        group(s.dim("G")),
        scale(1 / std::sqrt(double(s.dim("D")))) {}

  /// Into a tensor of [batch, heads, time].
  __device__ int index(int batch, int head, int row) const {
    return (batch * heads + head) * time + row;
  }

  int time, heads, group;
  float scale;
};

/// Calls `body` with the width of a head as a type.
template <class Body>
void with_width(Step& s, Body body) {
  if (s.dim("D") == 32) return body(std::integral_constant<int, 32>{});
  if (s.dim("D") == 64) return body(std::integral_constant<int, 64>{});
  s.decline("heads must be 32 or 64 wide");
}

}  // namespace fused
