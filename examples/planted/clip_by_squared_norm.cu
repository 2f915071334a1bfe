// Clipping divides by the squared norm. Adam's step hardly shows a gradient's scale.
#include "adam.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(clipped_adamw, r) {
  r.param("w", {r.dim("N", 1, 512)});
  r.param("b", {r.dim("M", 1, 32)});
  r.optimizer(clip_grad_norm());
  r.optimizer(adamw());
}

namespace {

__global__ void add_squares(float* squares, const float* g, int count) {
  const int i = thread_index();
  const float sum = warp_sum(i < count ? g[i] * g[i] : 0);
  if (threadIdx.x % 32 == 0) atomicAdd(squares, sum);
}

template <Version V>
__global__ void clipped_step(AdamTensor t, const float* squares, float max_norm) {
  const int i = thread_index();
  const float norm = V == Version::planted ? *squares : sqrtf(*squares);
  const float factor = fminf(max_norm / (norm + 1e-6f), 1);
  if (i < t.count) t.w[i] -= t.lr * (t.advance(i, factor * t.g[i]) + t.weight_decay * t.w[i]);
}

template <Version V>
void launch(Step& s) {
  float* squares = s.workspace<float>("squares", 1, Workspace::zero);
  const AdamTensor tensors[] = {{s, "w"}, {s, "b"}};
  for (const AdamTensor& t : tensors)
    add_squares<<<t.blocks(), 128, 0, s.stream()>>>(squares, t.g, t.count);
  for (const AdamTensor& t : tensors)
    clipped_step<V><<<t.blocks(), 128, 0, s.stream()>>>(t, squares, s.hyper("max_norm"));
}

}  // namespace

TWINS(clip_by_squared_norm, "clipped_adamw", .update(launch<V>));
