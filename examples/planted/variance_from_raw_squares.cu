// The variance is E[x^2] - E[x]^2, which cancels where the mean is large against the spread.
#include "planted.cuh"

using namespace twinstep;

namespace {

template <Version V, class T>
__global__ void normalize_rows(T* y, const T* x, int width) {
  x += blockIdx.x * width;
  y += blockIdx.x * width;
  const float mean = sum_over(width, [&](int i) { return float(x[i]); }) / width;
  const float center = V == Version::planted ? 0 : mean;
  float variance =
      sum_over(width, [&](int i) { return (float(x[i]) - center) * (float(x[i]) - center); }) /
      width;
  if (V == Version::planted) variance = fmaxf(variance - mean * mean, 0);
  const float inverse = rsqrtf(variance + 1e-5f);
  for (int i = threadIdx.x; i < width; i += 32) y[i] = T((float(x[i]) - mean) * inverse);
}

template <Version V>
void launch(Step& s) {
  dispatch(s.dtype(), [&](auto zero) {
    using T = decltype(zero);
    normalize_rows<V>
        <<<s.dim("R"), 32, 0, s.stream()>>>(s.output<T>("y"), s.input<T>("x"), s.dim("N"));
  });
}

}  // namespace

TWINS(variance_from_raw_squares, "plain_layer_norm", .dtypes({f32, f16, bf16}).evaluate(launch<V>));
