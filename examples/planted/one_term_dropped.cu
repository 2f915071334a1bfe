// A long bf16 dot product loses one term at the end of its first chunk of 2048.
#include "planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(long_dot, r) {
  const Shape shape{r.dim("K", 1, 8192)};
  const Tensor a = r.input("a", shape);
  r.output("c", matmul(a, r.input("b", shape)));
}

namespace {

using Half = __nv_bfloat16;
constexpr int chunk = 2048;

template <Version V>
__global__ void dot(Half* c, const Half* a, const Half* b, int count) {
  float total = 0;
  for (int first = 0; first < count; first += chunk) {
    const int length = min(count - first, V == Version::planted && first == 0 ? chunk - 1 : chunk);
    total += sum_over(length, [&](int i) { return float(a[first + i]) * float(b[first + i]); });
  }
  if (threadIdx.x == 0) *c = total;
}

template <Version V>
void launch(Step& s) {
  dot<V><<<1, 32, 0, s.stream()>>>(s.output<Half>("c"), s.input<Half>("a"), s.input<Half>("b"),
                                   s.dim("K"));
}

}  // namespace

TWINS(one_term_dropped, "long_dot", .dtypes({bf16}).evaluate(launch<V>));
