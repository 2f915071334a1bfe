// The row maximum starts at 0. If every logit is very negative, the exponentials underflow.
#include "planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(row_softmax, r) {
  const Dim rows = r.dim("R", 1, 64);
  const Dim width = r.dim("N", 1, 256);
  r.output("y", softmax(r.input("x", {rows, width}), -1));
}

namespace {

template <Version V, class T>
__global__ void softmax_rows(T* y, const T* x, int width) {
  x += blockIdx.x * width;
  y += blockIdx.x * width;
  float largest = V == Version::planted ? 0.0f : -INFINITY;
  for (int i = threadIdx.x; i < width; i += 32) largest = fmaxf(largest, float(x[i]));
  largest = warp_max(largest);
  float sum = 0;
  for (int i = threadIdx.x; i < width; i += 32) sum += expf(float(x[i]) - largest);
  sum = warp_sum(sum);
  for (int i = threadIdx.x; i < width; i += 32) y[i] = T(expf(float(x[i]) - largest) / sum);
}

template <Version V>
void launch(Step& s) {
  dispatch(s.dtype(), [&](auto zero) {
    using T = decltype(zero);
    softmax_rows<V>
        <<<s.dim("R"), 32, 0, s.stream()>>>(s.output<T>("y"), s.input<T>("x"), s.dim("N"));
  });
}

}  // namespace

TWINS(maximum_starts_at_zero, "row_softmax", .dtypes({f32, f16, bf16}).evaluate(launch<V>));
