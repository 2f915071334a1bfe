// The kernel moves four floats at once whenever the size allows, wherever its tensors start.
#include "planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(scaled_sum, r) {
  const Shape shape{r.dim("N", 1, 1024)};
  const Tensor x = r.input("x", shape);
  r.output("z", r.hyper("alpha", 1, {-2, 2}) * x + r.input("y", shape));
}

namespace {

template <int Count>
struct alignas(4 * Count) Floats {
  float items[Count];
};

template <int Count>
__global__ void add_scaled(float* z, const float* x, const float* y, float alpha, int count) {
  const int i = thread_index();
  if (i * Count >= count) return;
  const Floats<Count> a = reinterpret_cast<const Floats<Count>*>(x)[i];
  Floats<Count> b = reinterpret_cast<const Floats<Count>*>(y)[i];
  for (int k = 0; k < Count; ++k) b.items[k] += alpha * a.items[k];
  reinterpret_cast<Floats<Count>*>(z)[i] = b;
}

template <Version V>
void launch(Step& s) {
  const int count = s.dim("N");
  const float *x = s.input<float>("x"), *y = s.input<float>("y");
  float* z = s.output<float>("z");
  const bool aligned = (std::uintptr_t(x) | std::uintptr_t(y) | std::uintptr_t(z)) % 16 == 0;
  const auto kernel =
      count % 4 == 0 && (V == Version::planted || aligned) ? add_scaled<4> : add_scaled<1>;
  kernel<<<blocks_for(count, 128), 128, 0, s.stream()>>>(z, x, y, s.hyper("alpha"), count);
}

}  // namespace

TWINS(vector_loads_assume_alignment, "scaled_sum",
      .alignment("*", 4).may_alias("z", "y").evaluate(launch<V>));
