// The trainer works out 1 / N on its first call, and keeps it when the batch's size changes.
#include "planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(binary_loss, r) {
  const Shape shape{r.dim("N", 1, 512)};
  const Tensor logits = r.requires_grad(r.input("logits", shape));
  r.loss(binary_cross_entropy_with_logits(logits, r.input("target", shape, {0, 1})));
}

namespace {

template <class T>
__global__ void binary_both_ways(float* loss, T* d_logits, const T* logits, const T* target,
                                 float share, int count) {
  const float sum = sum_over(count, [&](int i) {
    const float x = logits[i], t = target[i];
    d_logits[i] = T((1 / (1 + expf(-x)) - t) * share);
    return fmaxf(x, 0) - x * t + log1pf(expf(-fabsf(x)));
  });
  if (threadIdx.x == 0) *loss = sum * share;
}

struct Trainer {
  float share = 0;
};

template <Version V>
void launch(Step& s) {
  float& share = s.instance<Trainer>().share;
  if (V == Version::correct || share == 0) share = 1.0f / s.dim("N");
  dispatch(s.dtype(), [&](auto zero) {
    using T = decltype(zero);
    binary_both_ways<<<1, 32, 0, s.stream()>>>(s.loss(), s.grad<T>("logits"), s.input<T>("logits"),
                                               s.input<T>("target"), share, s.dim("N"));
  });
}

}  // namespace

TWINS(length_kept_from_first_call, "binary_loss",
      .dtypes({f32, f16, bf16})
          .dynamic("N")
          .set_up([](Step& s) { s.emplace<Trainer>(); })
          .forward_backward(launch<V>));
