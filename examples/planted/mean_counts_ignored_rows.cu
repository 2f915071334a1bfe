// The mean of the losses divides by all rows, though some are ignored.
#include "planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(masked_cross_entropy, r) {
  const Dim rows = r.dim("B", 1, 128);
  const Dim classes = r.dim("C", 2, 256);
  const Tensor logits = r.requires_grad(r.input("logits", {rows, classes}));
  const Tensor labels = r.labels("labels", {rows}, classes);
  r.loss(cross_entropy(logits, labels, CrossEntropyOptions().ignore_index(ignored_label)));
}

namespace {

template <Version V>
__global__ void cross_entropy_rows(float* d_logits, float* loss, const float* logits,
                                   const int* labels, int rows, int classes) {
  logits += blockIdx.x * classes;
  d_logits += blockIdx.x * classes;
  const int label = labels[blockIdx.x];
  float counted = 0;
  for (int row = threadIdx.x; row < rows; row += 32) counted += labels[row] != ignored_label;
  counted = warp_sum(counted);
  const float share = label == ignored_label ? 0 : 1 / (V == Version::planted ? rows : counted);

  float largest = -INFINITY;
  for (int i = threadIdx.x; i < classes; i += 32) largest = fmaxf(largest, logits[i]);
  largest = warp_max(largest);
  float sum = 0;
  for (int i = threadIdx.x; i < classes; i += 32) sum += expf(logits[i] - largest);
  const float log_sum = logf(warp_sum(sum));
  for (int i = threadIdx.x; i < classes; i += 32) {
    const float log_p = logits[i] - largest - log_sum;
    if (i == label) atomicAdd(loss, -log_p * share);
    d_logits[i] = (expf(log_p) - (i == label)) * share;
  }
}

template <Version V>
void launch(Step& s) {
  cudaMemsetAsync(s.loss(), 0, sizeof(float), s.stream());
  cross_entropy_rows<V><<<s.dim("B"), 32, 0, s.stream()>>>(
      s.grad<float>("logits"), s.loss(), s.input<float>("logits"), s.input<int>("labels"),
      s.dim("B"), s.dim("C"));
}

}  // namespace

TWINS(mean_counts_ignored_rows, "masked_cross_entropy", .forward_backward(launch<V>));
