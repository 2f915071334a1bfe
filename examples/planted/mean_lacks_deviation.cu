// In layer norm's dx, the mean is subtracted without being divided by the deviation.
#include "planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(plain_layer_norm, r) {
  const Dim width = r.dim("N", 1, 256);
  r.output("y", layer_norm(r.requires_grad(r.input("x", {r.dim("R", 1, 16), width})), {width}));
}

namespace {

template <Version V, class T>
__global__ void layer_norm_both_ways(T* y, T* d_x, const T* x, const T* d_y, int width) {
  const int row = blockIdx.x * width;
  const auto at = [&](const T* from, int i) { return float(from[row + i]); };
  const float mean = sum_over(width, [&](int i) { return at(x, i); }) / width;
  const float squares =
      sum_over(width, [&](int i) { return (at(x, i) - mean) * (at(x, i) - mean); });
  const float inverse = rsqrtf(squares / width + 1e-5f);
  const float mean_g = sum_over(width, [&](int i) { return at(d_y, i); }) / width;
  const float mean_gy =
      sum_over(width, [&](int i) { return at(d_y, i) * (at(x, i) - mean) * inverse; }) / width;
  for (int i = threadIdx.x; i < width; i += 32) {
    const float normalized = (at(x, i) - mean) * inverse;
    const float again = V == Version::planted ? at(x, i) * inverse - mean : normalized;
    y[row + i] = T(normalized);
    d_x[row + i] = T((at(d_y, i) - mean_g - again * mean_gy) * inverse);
  }
}

template <Version V>
void launch(Step& s) {
  dispatch(s.dtype(), [&](auto zero) {
    using T = decltype(zero);
    layer_norm_both_ways<V><<<s.dim("R"), 32, 0, s.stream()>>>(
        s.output<T>("y"), s.grad<T>("x"), s.input<T>("x"), s.grad<T>("y"), s.dim("N"));
  });
}

}  // namespace

TWINS(mean_lacks_deviation, "plain_layer_norm",
      .dtypes({f32, f16, bf16}).forward_backward(launch<V>));
