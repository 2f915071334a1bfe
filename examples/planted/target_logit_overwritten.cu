// The gradient takes the logits' place. One thread reads the label's logit while other warps write.
#include "planted.cuh"

using namespace twinstep;

namespace {

template <Version V>
__global__ void fused_classifier(float* losses, float* logits, const int* labels,
                                 const float* d_losses, int classes) {
  const int row = blockIdx.x, label = labels[row];
  logits += row * classes;
  const float lse = log_sum_exp(logits, classes);
  __syncthreads();
  if (threadIdx.x == 0) losses[row] = label == ignored_label ? 0 : lse - logits[label];
  if (V == Version::planted) {
    __syncwarp();
  } else {
    __syncthreads();
  }
  const float upstream = label == ignored_label ? 0 : d_losses[row];
  for (int i = threadIdx.x; i < classes; i += blockDim.x)
    logits[i] = (expf(logits[i] - lse) - (i == label)) * upstream;
}

template <Version V>
void launch(Step& s) {
  float* logits = s.grad<float>("logits");
  cudaMemcpyAsync(logits, s.input<float>("logits"), s.numel("logits") * sizeof(float),
                  cudaMemcpyDefault, s.stream());
  fused_classifier<V><<<s.dim("B"), 64, 0, s.stream()>>>(s.output<float>("losses"), logits,
                                                         s.input<int>("labels"),
                                                         s.grad<float>("losses"), s.dim("C"));
}

}  // namespace

TWINS(target_logit_overwritten, "token_losses", .forward_backward(launch<V>));
