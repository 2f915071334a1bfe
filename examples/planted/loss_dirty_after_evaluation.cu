// Training clears the running loss when it has read it. Evaluation adds to it too, and does not.
#include "planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(distance, r) {
  const Shape shape{r.dim("N", 1, 512)};
  const Tensor w = r.param("w", shape);
  r.loss(mse_loss(w, r.input("target", shape)));
}

namespace {

__global__ void add_loss(float* running, float* d_w, const float* w, const float* target,
                         int count) {
  const int i = thread_index();
  const float error = i < count ? w[i] - target[i] : 0, sum = warp_sum(error * error);
  if (threadIdx.x % 32 == 0) atomicAdd(running, sum / count);
  if (d_w != nullptr && i < count) d_w[i] = 2 * error / count;
}

float* running_loss(Step& s) { return s.workspace<float>("running", 1, Workspace::persistent); }
void clear(Step& s) { cudaMemsetAsync(running_loss(s), 0, sizeof(float), s.stream()); }

void forward(Step& s, float* d_w) {
  add_loss<<<blocks_for(s.dim("N"), 128), 128, 0, s.stream()>>>(
      running_loss(s), d_w, s.param<float>("w"), s.input<float>("target"), s.dim("N"));
  cudaMemcpyAsync(s.loss(), running_loss(s), sizeof(float), cudaMemcpyDefault, s.stream());
}

void train(Step& s) {
  forward(s, s.grad<float>("w"));
  clear(s);
}

template <Version V>
void evaluate(Step& s) {
  forward(s, nullptr);
  if (V == Version::correct) clear(s);
}

}  // namespace

TWINS(loss_dirty_after_evaluation, "distance",
      .set_up(clear).forward_backward(train).evaluate(evaluate<V>));
