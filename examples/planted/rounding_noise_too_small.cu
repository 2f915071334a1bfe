// Stochastic rounding adds 15 random bits before it cuts off 16, so it rounds up too seldom.
#include "planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(descent_alone, r) {
  r.param("w", {r.dim("N", 1, 8192)});
  r.optimizer(sgd().weight_decay());
}

namespace {

template <Version V>
__global__ void descend(__nv_bfloat16* w, const float* g, float lr, float weight_decay,
                        std::uint64_t seed, int count) {
  const int i = thread_index();
  if (i >= count) return;
  const float exact = float(w[i]) - lr * (g[i] + weight_decay * float(w[i]));
  const unsigned noise = random_unit(seed, i) * (V == Version::planted ? 0x8000 : 0x10000);
  w[i] = __ushort_as_bfloat16((__float_as_uint(exact) + noise) >> 16);
}

template <Version V>
void launch(Step& s) {
  descend<V><<<blocks_for(s.dim("N"), 128), 128, 0, s.stream()>>>(
      s.param<__nv_bfloat16>("w"), s.grad<float>("w"), s.hyper("lr"), s.hyper("weight_decay"),
      s.seed() + s.step_number(), s.dim("N"));
}

}  // namespace

TWINS(rounding_noise_too_small, "descent_alone",
      .dtypes({bf16}).rounds_stochastically("w").update(launch<V>));
