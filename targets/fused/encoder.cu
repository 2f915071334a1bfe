// Token embeddings, plus learned position embeddings where a model has them.
#include "fused/launching.cuh"

namespace fused {

TWINSTEP_REFERENCE(token_embedding, r) {
  const Dim batch = r.dim("B", 1, 8), time = r.dim("T", 1, 192);
  const Dim vocabulary = r.dim("V", 1, 256), width = r.dim("C", 8, 256);
  const Tensor tokens = r.labels("tokens", {batch, time}, vocabulary);
  const Tensor y = embedding(tokens, r.param("table", {vocabulary, width}));
  r.output("y", r.flag("has_positions") ? y + r.param("positions", {time, width}) : y);
}

namespace {

/// One thread to a pack.
template <class T>
__global__ void encoder_kernel(T* __restrict__ y, const int* __restrict__ tokens,
                               const T* __restrict__ table, const T* __restrict__ positions,
                               int count, int time, int width) {
  const int first = thread_index() * Pack<T>::count;
  if (first >= count) return;
  const int row = first / width, column = first % width;
  Pack<T> sum = Pack<T>::load(table + tokens[row] * width + column);
  if (positions != nullptr) {
    Pack<T> position = Pack<T>::load(positions + row % time * width + column);
    for (int i = 0; i < Pack<T>::count; ++i) sum[i] = T(float(sum[i]) + float(position[i]));
  }
  sum.store(y + first);
}

/// One thread to an element, so that a warp's atomics fall on neighbours.
template <class T>
__global__ void encoder_backward_kernel(float* d_table, float* d_positions,
                                        const T* __restrict__ d_y, const int* __restrict__ tokens,
                                        int count, int time, int width) {
  const int index = thread_index();
  if (index >= count) return;
  const int row = index / width, column = index % width;
  const float gradient = float(d_y[index]);
  atomicAdd(d_table + tokens[row] * width + column, gradient);
  if (d_positions != nullptr) atomicAdd(d_positions + index % (time * width), gradient);
}

}  // namespace

TWINSTEP_KERNEL(encoder, "token_embedding")
    .dtypes({f32, bf16})
    .multiple_of("C", 8)
    .rounds_only_outputs()
    .launch({"y", "tokens", "table", "positions"}, typed([](Step& s, auto zero) {
              using T = decltype(zero);
              const int count = s.numel("y");
              encoder_kernel<<<blocks_for(count, block_size * Pack<T>::count), block_size, 0,
                               s.stream()>>>(
                  s.output<T>("y"), s.input<int>("tokens"), s.input<T>("table"),
                  s.flag("has_positions") ? s.input<T>("positions") : nullptr, count, s.dim("T"),
                  s.dim("C"));
            }));

TWINSTEP_KERNEL(encoder_backward, vjp_of("token_embedding"))
    .dtypes({f32, bf16})
    .accumulates_gradients()
    .rounds_only_outputs()
    .launch({"table.grad", "positions.grad", "y.grad", "tokens"}, typed([](Step& s, auto zero) {
              using T = decltype(zero);
              const int count = s.numel("y.grad");
              encoder_backward_kernel<<<blocks_for(count, block_size), block_size, 0, s.stream()>>>(
                  s.grad<float>("table"),
                  s.flag("has_positions") ? s.grad<float>("positions") : nullptr, s.grad<T>("y"),
                  s.input<int>("tokens"), count, s.dim("T"), s.dim("C"));
            }));

}  // namespace fused
