// Epsilon is added to the deviation, where it belongs to the variance.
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
  const float inverse = V == Version::planted ? 1 / (sqrtf(squares / width) + 1e-5f)
                                              : 1 / sqrtf(squares / width + 1e-5f);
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

TWINS(epsilon_outside_root, "plain_layer_norm", .dtypes({bf16}).evaluate(launch<V>));
