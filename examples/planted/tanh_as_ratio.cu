// The last few elements take a scalar path, whose tanh is a ratio of exponentials: inf / inf.
#include "planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(soft_cap, r) {
  const Tensor cap = r.hyper("cap", 30, {1, 50});
  r.output("y", cap * tanh(r.input("x", {r.dim("N", 1, 1024)}) / cap));
}

namespace {

template <Version V>
__global__ void cap_values(float* y, const float* x, float cap, int count) {
  const int first = 4 * thread_index();
  if (first + 4 <= count) {
    const float4 in = *reinterpret_cast<const float4*>(x + first);
    *reinterpret_cast<float4*>(y + first) = {cap * tanhf(in.x / cap), cap * tanhf(in.y / cap),
                                             cap * tanhf(in.z / cap), cap * tanhf(in.w / cap)};
    return;
  }
  for (int i = first; i < count; ++i) {
    const float grown = expm1f(2 * x[i] / cap);
    y[i] = cap * (V == Version::planted ? grown / (grown + 2) : tanhf(x[i] / cap));
  }
}

template <Version V>
void launch(Step& s) {
  cap_values<V><<<blocks_for(s.dim("N"), 256), 64, 0, s.stream()>>>(
      s.output<float>("y"), s.input<float>("x"), s.hyper("cap"), s.dim("N"));
}

}  // namespace

TWINS(tanh_as_ratio, "soft_cap", .evaluate(launch<V>));
