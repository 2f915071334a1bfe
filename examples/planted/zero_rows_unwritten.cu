// A row with the ignored label returns before it has cleared its gradient.
#include "planted.cuh"

using namespace twinstep;

namespace {

template <Version V, class T>
__global__ void row_losses(T* losses, T* d_logits, const T* logits, const int* labels,
                           const T* d_losses, int classes) {
  const int row = blockIdx.x, label = labels[row];
  logits += row * classes;
  d_logits += row * classes;
  if (label == ignored_label) {
    if (threadIdx.x == 0) losses[row] = T(0.0f);
    for (int i = threadIdx.x; V == Version::correct && i < classes; i += 32) d_logits[i] = T(0.0f);
    return;
  }
  const float lse = log_sum_exp(logits, classes);
  if (threadIdx.x == 0) losses[row] = T(lse - float(logits[label]));
  for (int i = threadIdx.x; i < classes; i += 32)
    d_logits[i] = T((expf(float(logits[i]) - lse) - (i == label)) * float(d_losses[row]));
}

template <Version V>
void launch(Step& s) {
  dispatch(s.dtype(), [&](auto zero) {
    using T = decltype(zero);
    row_losses<V><<<s.dim("B"), 32, 0, s.stream()>>>(s.output<T>("losses"), s.grad<T>("logits"),
                                                     s.input<T>("logits"), s.input<int>("labels"),
                                                     s.grad<T>("losses"), s.dim("C"));
  });
}

}  // namespace

TWINS(zero_rows_unwritten, "token_losses", .dtypes({f32, bf16}).forward_backward(launch<V>));
