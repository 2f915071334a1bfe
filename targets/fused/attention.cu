// Causal flash attention. A block takes a tile of queries and streams the tiles of keys past it, so
// the scores never leave the registers. Each row keeps its largest score so far and its sum of
// exponentials, and rescales what it has whenever the largest grows.
#include "fused/fragments.cuh"

namespace fused {

TWINSTEP_REFERENCE(causal_attention, r) {
  const Dim batch = r.dim("B", 1, 3), time = r.dim("T", 1, 3 * tile_rows);
  const Dim key_heads = r.dim("KV", 1, 3), group = r.dim("G", 1, 3), width = r.dim("D", 32, 64);
  const auto heads = [&](const char* name, Dim count) {
    return r.requires_grad(r.input(name, {batch, time, count, width})).transpose(1, 2);
  };
  const Tensor q = heads("q", key_heads * group), k = heads("k", key_heads),
               v = heads("v", key_heads);
  r.output("out",
           scaled_dot_product_attention(q, k, v, AttentionOptions().is_causal()).transpose(1, 2));

  const Tensor scores = matmul(q, repeat_interleave(k, group, 1).transpose(2, 3)) * rsqrt(width);
  r.output("lse",
           logsumexp(where(arange(time) <= arange(time).unsqueeze(1), scores, -HUGE_VAL), -1));
}

namespace {

template <class T, int Width>
__global__ void __launch_bounds__(block_size)
    attention_kernel(Heads<T> out, float* __restrict__ lse, Heads<T> q, Heads<T> k, Heads<T> v,
                     AttentionSizes sizes) {
  __shared__ Tile<T, Width> keys, values;
  // Late queries see the most keys, so their blocks start first.
  const int tile = gridDim.x - 1 - blockIdx.x, head = blockIdx.y, batch = blockIdx.z;
  const int first_row = tile * tile_rows + threadIdx.x / warp_size * warp_rows;
  const auto queries = Sequence<T>(q, batch, head, sizes.time).template load<Width>(first_row);

  Fragment<Width> sums;
  float largest[2] = {-INFINITY, -INFINITY}, total[2] = {};
  for (int first_key = 0; first_key <= tile * tile_rows; first_key += tile_rows) {
    __syncthreads();
    keys.fetch({k, batch, head / sizes.group, sizes.time}, first_key);
    values.fetch({v, batch, head / sizes.group, sizes.time}, first_key);
    wait_for_tiles();
    if (first_row >= sizes.time) continue;

    const int live = first_row + warp_rows - first_key;
    Fragment<tile_rows> p = times_transposed(queries, keys, live);
    float highest[2] = {largest[0], largest[1]}, decay[2];
    p.for_each([&](float& score, int half, int key) {
      score = first_key + key <= first_row + row_of(half) ? score * sizes.scale : -INFINITY;
      highest[half] = fmaxf(highest[half], score);
    });
    for (int half = 0; half < 2; ++half) {
      highest[half] = quad_max(highest[half]);
      decay[half] = __expf(largest[half] - highest[half]);
      largest[half] = highest[half];
      total[half] *= decay[half];
    }
    p.for_each(
        [&](float& score, int half, int) { total[half] += score = __expf(score - largest[half]); });
    sums.for_each([&](float& sum, int half, int) { sum *= decay[half]; });
    add_product(sums, p, values, live);
  }

  float inverse[2];
  for (int half = 0; half < 2; ++half) {
    const int row = first_row + row_of(half);
    total[half] = quad_sum(total[half]);
    inverse[half] = 1 / total[half];
    if (row < sizes.time && lane() % 4 == 0)
      lse[sizes.index(batch, head, row)] = largest[half] + logf(total[half]);
  }
  sums.for_each([&](float& sum, int half, int) { sum *= inverse[half]; });
  Sequence<T>(out, batch, head, sizes.time).store(sums, first_row);
}

}  // namespace

TWINSTEP_KERNEL(attention, "causal_attention")
    .dtypes({f32, bf16})
    .store("lse", f32)
    .multiple_of("D", 32)
    .strides("[qkv]", Strides::padded)
    .alignment("[qkv]", 16)
    .rounds_only_outputs_and_operands()
    .launch({"out", "lse", "q", "k", "v"}, typed([](Step& s, auto zero) {
              const AttentionSizes sizes(s);
              const dim3 grid(blocks_for(sizes.time, tile_rows), sizes.heads, s.dim("B"));
              with_width(s, [&](auto width) {
                attention_kernel<decltype(zero), decltype(width)::value>
                    <<<grid, block_size, 0, s.stream()>>>({s, "out"}, s.output<float>("lse"),
                                                          {s, "q"}, {s, "k"}, {s, "v"}, sizes);
              });
            }));

}  // namespace fused
