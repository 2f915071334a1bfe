// The weight decays after its step, and not before. At usual settings that is under an ulp.
#include "adam.cuh"

using namespace twinstep;

namespace {

template <Version V>
__global__ void adamw_step(AdamTensor t) {
  const int i = thread_index();
  if (i >= t.count) return;
  const float step = t.lr * t.advance(i, t.g[i]), keep = 1 - t.lr * t.weight_decay;
  t.w[i] = V == Version::planted ? (t.w[i] - step) * keep : t.w[i] * keep - step;
}

template <Version V>
void launch(Step& s) {
  const AdamTensor tensor(s, "w");
  adamw_step<V><<<tensor.blocks(), 128, 0, s.stream()>>>(tensor);
}

}  // namespace

TWINS(decay_after_step, "adamw_alone", .update(launch<V>));
