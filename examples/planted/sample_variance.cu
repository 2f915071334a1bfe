// The variance divides by N - 1.
#include "planted.cuh"

using namespace twinstep;

namespace {

template <Version V, class T>
__global__ void normalize_rows(T* y, const T* x, int width) {
  x += blockIdx.x * width;
  y += blockIdx.x * width;
  const float mean = sum_over(width, [&](int i) { return float(x[i]); }) / width;
  const float squares =
      sum_over(width, [&](int i) { return (float(x[i]) - mean) * (float(x[i]) - mean); });
  const float inverse =
      rsqrtf(squares / (V == Version::planted ? max(width - 1, 1) : width) + 1e-5f);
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

TWINS(sample_variance, "plain_layer_norm", .dtypes({f16}).evaluate(launch<V>));
