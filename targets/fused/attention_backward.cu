// Flash attention's backward. The probabilities are computed again from the saved logsumexp:
//   p = exp(q k' scale - lse)      d_s = p (d_out v' - delta), where delta = sum(d_out out)
//   d_q = d_s k scale              d_k = d_s' q scale              d_v = p' d_out
// One kernel owns rows of queries and the other rows of keys, so neither needs atomics.
#include "fused/fragments.cuh"

namespace fused {
namespace {

template <class T>
struct Tensors {
  Heads<T> d_q, d_k, d_v, d_out, q, k, v, out;
  const float* lse;
  float* deltas;  ///< The first kernel leaves them for the second.
};

template <class T, int Width>
__global__ void __launch_bounds__(block_size)
    attention_queries_backward_kernel(Tensors<T> t, AttentionSizes sizes) {
  __shared__ Tile<T, Width> keys, values;
  const int tile = gridDim.x - 1 - blockIdx.x, head = blockIdx.y, batch = blockIdx.z;
  const int first_row = tile * tile_rows + threadIdx.x / warp_size * warp_rows;
  const auto rows_of = [&](const Heads<T>& heads) {
    return Sequence<T>(heads, batch, head, sizes.time).template load<Width>(first_row);
  };
  const Fragment<Width> queries = rows_of(t.q), d_out = rows_of(t.d_out);

  float lse[2] = {}, delta[2] = {};
  rows_of(t.out).zip(
      d_out, [&](float out, float gradient, int half, int) { delta[half] += out * gradient; });
  for (int half = 0; half < 2; ++half) {
    const int row = first_row + row_of(half);
    delta[half] = quad_sum(delta[half]);
    if (row >= sizes.time) continue;
    lse[half] = t.lse[sizes.index(batch, head, row)];
    if (lane() % 4 == 0) t.deltas[sizes.index(batch, head, row)] = delta[half];
  }

  Fragment<Width> d_q;
  for (int first_key = 0; first_key <= tile * tile_rows; first_key += tile_rows) {
    __syncthreads();
    keys.fetch({t.k, batch, head / sizes.group, sizes.time}, first_key);
    values.fetch({t.v, batch, head / sizes.group, sizes.time}, first_key);
    wait_for_tiles();
    if (first_row >= sizes.time) continue;

    const int live = first_row + warp_rows - first_key;
    Fragment<tile_rows> d_s = times_transposed(queries, keys, live);
    d_s.zip(times_transposed(d_out, values, live), [&](float& score, float d_p, int half, int key) {
      const bool seen = first_key + key <= first_row + row_of(half);
      score = seen ? __expf(score * sizes.scale - lse[half]) * (d_p - delta[half]) : 0;
    });
    add_product(d_q, d_s, keys, live);
  }
  Sequence<T>(t.d_q, batch, head, sizes.time).store(d_q, first_row, sizes.scale);
}

/// Works on the transposed scores, and sums over all query heads that share these keys.
template <class T, int Width>
__global__ void __launch_bounds__(block_size)
    attention_keys_backward_kernel(Tensors<T> t, AttentionSizes sizes) {
  __shared__ Tile<T, Width> queries, d_out;
  __shared__ float lse[tile_rows], deltas[tile_rows];
  const int tile = blockIdx.x, key_head = blockIdx.y, batch = blockIdx.z;
  const int first_key = tile * tile_rows + threadIdx.x / warp_size * warp_rows;
  const auto own = [&](const Heads<T>& heads) {
    return Sequence<T>(heads, batch, key_head, sizes.time);
  };
  const auto keys = own(t.k).template load<Width>(first_key);
  const auto values = own(t.v).template load<Width>(first_key);

  Fragment<Width> d_k, d_v;
  for (int head = key_head * sizes.group; head < (key_head + 1) * sizes.group; ++head) {
    for (int first_row = tile * tile_rows; first_row < sizes.time; first_row += tile_rows) {
      const int live = sizes.time - first_row;
      __syncthreads();
      queries.fetch({t.q, batch, head, sizes.time}, first_row);
      d_out.fetch({t.d_out, batch, head, sizes.time}, first_row);
      if (const int row = threadIdx.x; row < tile_rows) {
        lse[row] = row < live ? t.lse[sizes.index(batch, head, first_row + row)] : 0;
        deltas[row] = row < live ? t.deltas[sizes.index(batch, head, first_row + row)] : 0;
      }
      wait_for_tiles();
      if (first_key >= sizes.time) continue;

      Fragment<tile_rows> p = times_transposed(keys, queries, live);
      p.for_each([&](float& score, int half, int row) {
        const bool seen = first_key + row_of(half) <= first_row + row && row < live;
        score = seen ? __expf(score * sizes.scale - lse[row]) : 0;
      });
      add_product(d_v, p, d_out, live);
      p.zip(times_transposed(values, d_out, live),
            [&](float& weight, float d_p, int, int row) { weight *= d_p - deltas[row]; });
      add_product(d_k, p, queries, live);
    }
  }
  own(t.d_k).store(d_k, first_key, sizes.scale);
  own(t.d_v).store(d_v, first_key);
}

}  // namespace

TWINSTEP_KERNEL(attention_backward, vjp_of("causal_attention"))
    .dtypes({f32, bf16})
    .store("lse", f32)
    .multiple_of("D", 32)
    .strides("[qkv]*", Strides::padded)
    .alignment("[qkv]*", 16)
    .rounds_only_outputs_and_operands()
    .launch({"q.grad", "k.grad", "v.grad", "out.grad", "q", "k", "v", "out", "lse"},
            typed([](Step& s, auto zero) {
              using T = decltype(zero);
              const AttentionSizes sizes(s);
              const Tensors<T> tensors{{s, "q.grad"},
                                       {s, "k.grad"},
                                       {s, "v.grad"},
                                       {s, "out.grad"},
                                       {s, "q"},
                                       {s, "k"},
                                       {s, "v"},
                                       {s, "out"},
                                       s.input<float>("lse"),
                                       s.workspace<float>("deltas", s.numel("lse"))};
              const int tiles = blocks_for(sizes.time, tile_rows);
              with_width(s, [&](auto width) {
                constexpr int Width = decltype(width)::value;
                attention_queries_backward_kernel<T, Width>
                    <<<dim3(tiles, sizes.heads, s.dim("B")), block_size, 0, s.stream()>>>(tensors,
                                                                                          sizes);
                attention_keys_backward_kernel<T, Width>
                    <<<dim3(tiles, s.dim("KV"), s.dim("B")), block_size, 0, s.stream()>>>(tensors,
                                                                                          sizes);
              });
            }));

}  // namespace fused
