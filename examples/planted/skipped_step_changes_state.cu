// After an overflow the weights stay as they are, but the moments still decay.
#include "adam.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(scaled_adamw, r) {
  r.param("w", {r.dim("N", 1, 512)});
  r.scale_loss(r.schedule("loss_scale", 1024, {1, 65536}));
  r.optimizer(adamw());
}

namespace {

__global__ void find_overflow(int* found, const float* g, int count) {
  const int i = thread_index();
  if (i < count && !isfinite(g[i])) *found = 1;
}

template <Version V>
__global__ void scaled_step(AdamTensor t, const int* found, float unscale) {
  const int i = thread_index();
  if (i >= t.count || (V == Version::correct && *found)) return;
  const float direction = t.advance(i, *found ? 0 : t.g[i] * unscale);
  if (!*found) t.w[i] -= t.lr * (direction + t.weight_decay * t.w[i]);
}

template <Version V>
void launch(Step& s) {
  const AdamTensor tensor(s, "w");
  int* found = s.workspace<int>("found", 1, Workspace::zero);
  find_overflow<<<tensor.blocks(), 128, 0, s.stream()>>>(found, tensor.g, tensor.count);
  scaled_step<V><<<tensor.blocks(), 128, 0, s.stream()>>>(tensor, found, 1 / s.hyper("loss_scale"));
}

}  // namespace

TWINS(skipped_step_changes_state, "scaled_adamw", .update(launch<V>));
