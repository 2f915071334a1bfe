// The probability is rounded to bf16 before 1 is subtracted. Near 1, nothing of the gradient is
// left.
#include "planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(token_losses, r) {
  const Dim rows = r.dim("B", 1, 32), classes = r.dim("C", 2, 256);
  const Tensor logits = r.requires_grad(r.input("logits", {rows, classes}));
  r.output(
      "losses",
      cross_entropy(logits, r.labels("labels", {rows}, classes),
                    CrossEntropyOptions().ignore_index(ignored_label).reduction(Reduction::none)));
}

namespace {

template <Version V, class T>
__global__ void row_losses(T* losses, T* d_logits, const T* logits, const int* labels,
                           const T* d_losses, int classes) {
  const int row = blockIdx.x, label = labels[row];
  logits += row * classes;
  d_logits += row * classes;
  const float lse = log_sum_exp(logits, classes);
  if (threadIdx.x == 0) losses[row] = T(label == ignored_label ? 0 : lse - float(logits[label]));
  const float upstream = label == ignored_label ? 0 : float(d_losses[row]);
  for (int i = threadIdx.x; i < classes; i += 32) {
    const float p = expf(float(logits[i]) - lse);
    d_logits[i] = T(((V == Version::planted ? float(T(p)) : p) - (i == label)) * upstream);
  }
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

TWINS(probability_rounded_early, "token_losses", .dtypes({bf16}).forward_backward(launch<V>));
