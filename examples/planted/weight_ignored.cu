// RMS norm's dx leaves the weight out of one term. With the weights at their initial 1, it is
// right.
#include "planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(frozen_rms_norm, r) {
  const Dim width = r.dim("N", 1, 256);
  const Tensor x = r.requires_grad(r.input("x", {r.dim("R", 1, 16), width}));
  r.output("y", rms_norm(x, {width}, r.frozen("w", {width}), 1e-6));
}

namespace {

template <Version V, class T>
__global__ void rms_norm_both_ways(T* y, T* d_x, const T* x, const T* w, const T* d_y, int width) {
  const int row = blockIdx.x * width;
  const float squares =
      sum_over(width, [&](int i) { return float(x[row + i]) * float(x[row + i]); });
  const float inverse = rsqrtf(squares / width + 1e-6f);
  const float along = sum_over(width, [&](int i) {
    return float(d_y[row + i]) * (V == Version::planted ? 1 : float(w[i])) * float(x[row + i]);
  });
  const float pull = along * (inverse * inverse * inverse) / width;
  for (int i = threadIdx.x; i < width; i += 32) {
    y[row + i] = T(float(T(float(x[row + i]) * inverse)) * float(w[i]));
    d_x[row + i] = T(float(d_y[row + i]) * float(w[i]) * inverse - float(x[row + i]) * pull);
  }
}

template <Version V>
void launch(Step& s) {
  dispatch(s.dtype(), [&](auto zero) {
    using T = decltype(zero);
    rms_norm_both_ways<V><<<s.dim("R"), 32, 0, s.stream()>>>(s.output<T>("y"), s.grad<T>("x"),
                                                             s.input<T>("x"), s.param<T>("w"),
                                                             s.grad<T>("y"), s.dim("N"));
  });
}

}  // namespace

TWINS(weight_ignored, "frozen_rms_norm", .dtypes({f32, f16, bf16}).forward_backward(launch<V>));
