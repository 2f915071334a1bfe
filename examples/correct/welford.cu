// Welford's running variance, by one thread to a row, and the layer norm that follows from it.
#include "../planted/planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(norm_with_variance, r) {
  const Dim width = r.dim("N", 1, 512);
  const Tensor x = r.input("x", {r.dim("R", 1, 32), width});
  r.output("variance", var(x, -1, 0));
  r.output("y", layer_norm(x, {width}));
}

namespace {

template <class T>
__global__ void welford_rows(T* y, float* variance, const T* x, int width) {
  x += threadIdx.x * width;
  float mean = 0, squares = 0;
  for (int i = 0; i < width; ++i) {
    const float before = float(x[i]) - mean;
    mean += before / (i + 1);
    squares += before * (float(x[i]) - mean);
  }
  variance[threadIdx.x] = squares / width;
  const float inverse = rsqrtf(squares / width + 1e-5f);
  for (int i = 0; i < width; ++i)
    y[threadIdx.x * width + i] = T(float(x[i]) * inverse - mean * inverse);
}

void launch(Step& s) {
  dispatch(s.dtype(), [&](auto zero) {
    using T = decltype(zero);
    welford_rows<<<1, s.dim("R")>>>(s.output<T>("y"), s.output<float>("variance"), s.input<T>("x"),
                                    s.dim("N"));
  });
}

}  // namespace

TWINSTEP_TARGET("correct/welford_variance", "norm_with_variance")
    .dtypes({f32, f16, bf16})
    .store("variance", f32)
    .rounds_only_outputs()
    .evaluate(launch);
