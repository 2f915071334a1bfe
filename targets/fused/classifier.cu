// Softmax, cross entropy and its gradient in one kernel, which may replace the logits z:
//   loss = sum(logsumexp(z) - z[label]) share      d_z = (softmax(z) - one hot) share
#include "fused/launching.cuh"

#include <cfloat>

namespace fused {

TWINSTEP_REFERENCE(shared_cross_entropy, r) {
  const Dim rows = r.dim("R", 1, 64), classes = r.dim("V", 1, 2100);
  const Tensor logits = r.requires_grad(r.input("logits", {rows, classes}));
  const Tensor labels = r.labels("labels", {rows}, classes);
  const Tensor total = cross_entropy(
      logits, labels, CrossEntropyOptions().ignore_index(ignored_label).reduction(Reduction::sum));
  r.loss(total * r.input("share", {}, {0, 1}));
}

namespace {

/// A sum of exponentials, kept relative to the largest exponent so far.
struct Exponentials {
  float largest;
  float sum;

  __device__ void add(Exponentials other) {
    const float highest = fmaxf(largest, other.largest);
    sum = sum * __expf(largest - highest) + other.sum * __expf(other.largest - highest);
    largest = highest;
  }
};

/// One block to a row, which it reads twice and writes once. A thread writes only what it read.
template <int Count, class T>
__global__ void classifier_kernel(float* loss, T* d_logits, const T* logits,
                                  const int* __restrict__ labels, const float* __restrict__ share,
                                  int classes) {
  using Logits = Pack<T, Count>;
  __shared__ Exponentials of_warps[warps_per_block];
  logits += std::int64_t{blockIdx.x} * classes;
  d_logits += std::int64_t{blockIdx.x} * classes;
  const int label = labels[blockIdx.x];
  if (label == ignored_label) {
    for (int at = threadIdx.x * Count; at < classes; at += block_size * Count)
      Logits{}.store(d_logits + at);
    return;
  }

  Exponentials row{-FLT_MAX, 0};
  for (int at = threadIdx.x * Count; at < classes; at += block_size * Count) {
    Logits z = Logits::load(logits + at);
    Exponentials own{-FLT_MAX, 0};
    for (int i = 0; i < Count; ++i) own.largest = fmaxf(own.largest, float(z[i]));
    for (int i = 0; i < Count; ++i) own.sum += __expf(float(z[i]) - own.largest);
    row.add(own);
  }
  for (int distance = warp_size / 2; distance > 0; distance /= 2)
    row.add({__shfl_xor_sync(~0U, row.largest, distance), __shfl_xor_sync(~0U, row.sum, distance)});
  if (lane() == 0) of_warps[threadIdx.x / warp_size] = row;
  __syncthreads();
  row = of_warps[0];
  for (int warp = 1; warp < warps_per_block; ++warp) row.add(of_warps[warp]);

  const float weight = *share, inverse = 1 / row.sum;
  for (int at = threadIdx.x * Count; at < classes; at += block_size * Count) {
    Logits z = Logits::load(logits + at);
    for (int i = 0; i < Count; ++i) {
      const float shifted = float(z[i]) - row.largest;
      if (at + i == label) atomicAdd(loss, (logf(row.sum) - shifted) * weight);
      z[i] = T((__expf(shifted) * inverse - (at + i == label ? 1.0f : 0.0f)) * weight);
    }
    z.store(d_logits + at);
  }
}

}  // namespace

TWINSTEP_KERNEL(classifier, "shared_cross_entropy")
    .dtypes({f32, bf16})
    .store("share", f32)
    .alignment("labels", 4)
    .alignment("loss", 4)
    .may_alias("logits.grad", "logits")
    .rounds_only_outputs()
    .launch({"loss", "logits.grad", "logits", "labels", "share"}, typed([](Step& s, auto zero) {
              using T = decltype(zero);
              kernels::check(cudaMemsetAsync(s.loss(), 0, sizeof(float), s.stream()));
              // Rows start on whole packs only if the vocabulary is padded to them.
              const auto kernel = s.dim("V") % Pack<T>::count == 0
                                      ? classifier_kernel<Pack<T>::count, T>
                                      : classifier_kernel<1, T>;
              kernel<<<s.dim("R"), block_size, 0, s.stream()>>>(
                  s.loss(), s.grad<T>("logits"), s.input<T>("logits"), s.input<int>("labels"),
                  s.input<float>("share"), s.dim("V"));
            }));

}  // namespace fused
