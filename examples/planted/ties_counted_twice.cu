// Every element that equals the maximum gets all of the gradient. The correct twin gives it to one.
#include "planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(row_maximum, r) {
  r.output("y", amax(r.requires_grad(r.input("x", {r.dim("R", 1, 16), r.dim("N", 1, 128)})), -1));
}

namespace {

template <Version V, class T>
__global__ void maximum_both_ways(T* y, T* d_x, const T* x, const T* d_y, int width) {
  x += blockIdx.x * width;
  float own = -INFINITY;
  int place = 0;
  for (int i = threadIdx.x; i < width; i += 32) {
    if (float(x[i]) >= own) own = x[place = i];
  }
  const float largest = warp_max(own);
  const int winner = __shfl_sync(~0U, place, __ffs(__ballot_sync(~0U, own == largest)) - 1);
  if (threadIdx.x == 0) y[blockIdx.x] = T(largest);
  for (int i = threadIdx.x; i < width; i += 32) {
    const bool wins = V == Version::planted ? float(x[i]) == largest : i == winner;
    d_x[blockIdx.x * width + i] = wins ? d_y[blockIdx.x] : T(0.0f);
  }
}

template <Version V>
void launch(Step& s) {
  dispatch(s.dtype(), [&](auto zero) {
    using T = decltype(zero);
    maximum_both_ways<V><<<s.dim("R"), 32, 0, s.stream()>>>(
        s.output<T>("y"), s.grad<T>("x"), s.input<T>("x"), s.grad<T>("y"), s.dim("N"));
  });
}

}  // namespace

TWINS(ties_counted_twice, "row_maximum", .dtypes({f32, bf16}).forward_backward(launch<V>));
