// Rotary position embeddings. Backward turns the gradient back by the same angle.
#include "fused/launching.cuh"

namespace fused {

TWINSTEP_REFERENCE(rotary_embedding, r) {
  const Dim batch = r.dim("B", 1, 4), time = r.dim("T", 1, 192), heads = r.dim("H", 1, 8);
  const Tensor x = r.requires_grad(r.input("x", {batch, time, heads, 2 * r.dim("Pairs", 1, 32)}));
  r.output("y", rope(x, arange(time).unsqueeze(1), r.hyper("base", 10000, {10, 500000})));
}

namespace {

/// A thread takes one pair of one token through all heads, and so finds its angle only once.
template <class T>
__global__ void rotary_kernel(Heads<T> y, Heads<T> x, int batches, int time, int heads, int pairs,
                              float base, float direction) {
  const int pair = thread_index() % pairs, position = thread_index() / pairs % time;
  const int batch = thread_index() / pairs / time;
  if (batch >= batches) return;
  float sine, cosine;
  sincosf(direction * position * powf(base, -float(pair) / pairs), &sine, &cosine);
  for (int head = 0; head < heads; ++head) {
    const T* from = x.row(batch, position, head) + pair;
    const float first = float(from[0]), second = float(from[pairs]);
    T* to = y.row(batch, position, head) + pair;
    to[0] = T(first * cosine - second * sine);
    to[pairs] = T(second * cosine + first * sine);
  }
}

Target::Call turn(const char* to, const char* from, float direction) {
  return typed([=](Step& s, auto zero) {
    const int threads = s.dim("B") * s.dim("T") * s.dim("Pairs");
    rotary_kernel<decltype(zero)><<<blocks_for(threads, block_size), block_size, 0, s.stream()>>>(
        {s, to}, {s, from}, s.dim("B"), s.dim("T"), s.dim("H"), s.dim("Pairs"), s.hyper("base"),
        direction);
  });
}

}  // namespace

TWINSTEP_KERNEL(rotary, "rotary_embedding")
    .dtypes({f32, bf16})
    .strides("*", Strides::padded)
    .alignment("*", 4)
    .may_alias("y", "x")
    .rounds_only_outputs()
    .launch({"y", "x", "base"}, turn("y", "x", 1));

TWINSTEP_KERNEL(rotary_backward, vjp_of("rotary_embedding"))
    .dtypes({f32, bf16})
    .strides("*", Strides::padded)
    .alignment("*", 4)
    .may_alias("x.grad", "y.grad")
    .rounds_only_outputs()
    .launch({"x.grad", "y.grad", "base"}, turn("x.grad", "y.grad", -1));

}  // namespace fused
