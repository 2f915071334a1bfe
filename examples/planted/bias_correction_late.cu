// Adam's bias correction adds 1 to a step number that already starts at 1.
#include "adam.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(adamw_alone, r) {
  r.param("w", {r.dim("N", 1, 1024)});
  r.optimizer(adamw());
}

namespace {

__global__ void adamw_step(AdamTensor t) {
  const int i = thread_index();
  if (i < t.count) t.w[i] -= t.lr * (t.advance(i, t.g[i]) + t.weight_decay * t.w[i]);
}

template <Version V>
void launch(Step& s) {
  AdamTensor tensor(s, "w");
  if (V == Version::planted) tensor.step += 1;
  adamw_step<<<tensor.blocks(), 128, 0, s.stream()>>>(tensor);
}

}  // namespace

TWINS(bias_correction_late, "adamw_alone", .update(launch<V>));
