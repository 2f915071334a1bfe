// Forward is the exact GELU, and backward is the slope of its tanh approximation.
#include "planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(exact_gelu, r) {
  r.output("y", gelu(r.requires_grad(r.input("x", {r.dim("N", 1, 1024)}))));
}

namespace {

template <Version V, class T>
__global__ void gelu_both_ways(T* y, T* d_x, const T* in, const T* d_y, int count) {
  const int i = thread_index();
  if (i >= count) return;
  const float x = in[i], cdf = 0.5f * (1 + erff(x * 0.70710678f));
  float slope = cdf + x * 0.39894228f * expf(-0.5f * x * x);
  if (V == Version::planted) {
    const float t = tanhf(0.79788456f * x * (1 + 0.044715f * x * x));
    slope = 0.5f * (1 + t) + 0.5f * x * (1 - t * t) * 0.79788456f * (1 + 0.134145f * x * x);
  }
  y[i] = T(x * cdf);
  d_x[i] = T(float(d_y[i]) * slope);
}

template <Version V>
void launch(Step& s) {
  dispatch(s.dtype(), [&](auto zero) {
    using T = decltype(zero);
    gelu_both_ways<V><<<blocks_for(s.dim("N"), 128), 128, 0, s.stream()>>>(
        s.output<T>("y"), s.grad<T>("x"), s.input<T>("x"), s.grad<T>("y"), s.dim("N"));
  });
}

}  // namespace

TWINS(gelu_forms_mixed, "exact_gelu", .dtypes({f32, f16, bf16}).forward_backward(launch<V>));
