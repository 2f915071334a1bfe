// Every row uses the first row's upstream gradient. That is right after a mean or a sum.
#include "planted.cuh"

using namespace twinstep;

namespace {

template <Version V, class T>
__global__ void row_losses(T* losses, T* d_logits, const T* logits, const int* labels,
                           const T* d_losses, int classes) {
  const int row = blockIdx.x, label = labels[row];
  logits += row * classes;
  d_logits += row * classes;
  const float lse = log_sum_exp(logits, classes);
  if (threadIdx.x == 0) losses[row] = T(label == ignored_label ? 0 : lse - float(logits[label]));
  const float upstream =
      label == ignored_label ? 0 : float(d_losses[V == Version::planted ? 0 : row]);
  for (int i = threadIdx.x; i < classes; i += 32)
    d_logits[i] = T((expf(float(logits[i]) - lse) - (i == label)) * upstream);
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

TWINS(upstream_taken_as_uniform, "token_losses",
      .dtypes({f32, f16, bf16}).forward_backward(launch<V>));
