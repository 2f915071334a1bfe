// Softmax in one pass, with the fast exponential, over scores that may be masked.
#include "../planted/planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(masked_softmax, r) {
  r.output(
      "y",
      softmax(r.requires_grad(r.masked_input("x", {r.dim("R", 1, 16), r.dim("N", 1, 512)})), -1));
}

namespace {

template <class T>
__global__ void softmax_both_ways(T* y, T* d_x, const T* x, const T* d_y, int width) {
  const int row = blockIdx.x * width;
  float own = -INFINITY, sum = 0;
  for (int i = threadIdx.x; i < width; i += 32) {
    const float score = x[row + i], next = fmaxf(own, score);
    if (next > -INFINITY) sum = sum * __expf(own - next) + __expf(score - next);
    own = next;
  }
  const float largest = warp_max(own), total = warp_sum(sum * __expf(own - largest));
  // Backward takes the probabilities as they were stored.
  const float along = sum_over(width, [&](int i) {
    y[row + i] = T(__fdividef(__expf(float(x[row + i]) - largest), total));
    return float(y[row + i]) * float(d_y[row + i]);
  });
  for (int i = threadIdx.x; i < width; i += 32)
    d_x[row + i] = T(float(y[row + i]) * (float(d_y[row + i]) - along));
}

void launch(Step& s) {
  dispatch(s.dtype(), [&](auto zero) {
    using T = decltype(zero);
    softmax_both_ways<<<s.dim("R"), 32>>>(s.output<T>("y"), s.grad<T>("x"), s.input<T>("x"),
                                          s.grad<T>("y"), s.dim("N"));
  });
}

}  // namespace

TWINSTEP_TARGET("correct/online_softmax", "masked_softmax")
    .dtypes({f32, f16, bf16})
    .rounds_only_outputs()
    .forward_backward(launch);
