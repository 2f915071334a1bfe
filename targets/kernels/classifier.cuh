// Bias, softmax, cross entropy and its gradient in one kernel, one warp to a row.
// loss = mean(logsumexp(z) - z[label]) and dz = (softmax(z) - one hot) / count, over the rows that
// count.
#pragma once

#include "common.cuh"

namespace kernels {

constexpr int ignored_label = -100;

/// One warp. It also clears the loss, which saves a memset.
static __global__ void count_labels_kernel(int* __restrict__ counted, float* __restrict__ loss,
                                           const int* __restrict__ labels, int rows) {
  int count = 0;
  for (int row = lane(); row < rows; row += warp_size) count += labels[row] != ignored_label;
  count = warp_sum(count);
  if (lane() != 0) return;
  *counted = count;
  *loss = 0;
}

/// The gradient replaces the logits. Each lane reads and writes only its own columns.
template <class T>
__global__ void classifier_kernel(T* __restrict__ logits, float* __restrict__ loss,
                                  const T* __restrict__ bias, const int* __restrict__ labels,
                                  const int* __restrict__ counted, int rows, int classes) {
  const int row = warp_row();
  if (row >= rows) return;
  logits += row * classes;
  const int label = labels[row];
  if (label == ignored_label) {
    for (int i = lane(); i < classes; i += warp_size) logits[i] = T(0.0f);
    return;
  }
  const auto logit = [&](int i) { return float(logits[i]) + float(bias[i]); };

  float largest = -INFINITY;
  for (int i = lane(); i < classes; i += warp_size) largest = fmaxf(largest, logit(i));
  largest = warp_max(largest);
  float sum = 0;
  for (int i = lane(); i < classes; i += warp_size) sum += __expf(logit(i) - largest);
  sum = warp_sum(sum);

  const float share = 1.0f / *counted;
  for (int i = lane(); i < classes; i += warp_size) {
    const float shifted = logit(i) - largest;
    if (i == label) atomicAdd(loss, (logf(sum) - shifted) * share);
    logits[i] = T((__expf(shifted) / sum - (i == label ? 1.0f : 0.0f)) * share);
  }
}

template <class T>
void classifier(T* logits, float* loss, int* counted, const T* bias, const int* labels, int rows,
                int classes, cudaStream_t stream) {
  count_labels_kernel<<<1, warp_size, 0, stream>>>(counted, loss, labels, rows);
  classifier_kernel<<<blocks_for(rows, warps_per_block), block_size, 0, stream>>>(
      logits, loss, bias, labels, counted, rows, classes);
}

}  // namespace kernels
