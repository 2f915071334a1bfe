// A row's offset is its index times the stride, in 32 bits.
#include "planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(row_norms, r) {
  r.output("norms", sqrt(sum(square(r.input("x", {r.dim("R", 1, 64), r.dim("N", 1, 128)})), -1)));
}

namespace {

template <Version V, class T>
__global__ void row_norm(T* norms, const T* x, int stride, int width) {
  x += V == Version::planted ? blockIdx.x * stride : std::int64_t(blockIdx.x) * stride;
  const float squares = sum_over(width, [&](int i) { return float(x[i]) * float(x[i]); });
  if (threadIdx.x == 0) norms[blockIdx.x] = T(sqrtf(squares));
}

template <Version V>
void launch(Step& s) {
  dispatch(s.dtype(), [&](auto zero) {
    using T = decltype(zero);
    row_norm<V><<<s.dim("R"), 32, 0, s.stream()>>>(s.output<T>("norms"), s.input<T>("x"),
                                                   s.stride("x", 0), s.dim("N"));
  });
}

}  // namespace

TWINS(offset_in_32_bits, "row_norms",
      .dtypes({f32, bf16}).strides("x", Strides::padded).evaluate(launch<V>));
