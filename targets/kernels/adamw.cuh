// AdamW over all tensors in one launch. It updates fp32 master weights, and rounds them to T.
#pragma once

#include "common.cuh"

#include <cmath>
#include <type_traits>

namespace kernels {

template <class T>
struct AdamTensor {
  T* weight;  ///< For T = float, the same memory as `master`.
  float* master;
  const float* gradient;
  float* first_moment;
  float* second_moment;
  int count;
};

class AdamStep {
 public:
  /// What depends only on the step is worked out here, once and in double precision.
  AdamStep(double lr, double beta1, double beta2, double eps, double weight_decay, int step)
      : beta1_(beta1),
        beta2_(beta2),
        eps_(eps),
        decay_(1 - lr * weight_decay),
        step_size_(lr / (1 - std::pow(beta1, step))),
        inverse_correction_(1 / std::sqrt(1 - std::pow(beta2, step))) {}

  __device__ void operator()(float& weight, float g, float& m, float& v) const {
    m = beta1_ * m + (1 - beta1_) * g;
    v = beta2_ * v + (1 - beta2_) * g * g;
    weight = weight * decay_ - step_size_ * m / (sqrtf(v) * inverse_correction_ + eps_);
  }

 private:
  float beta1_, beta2_, eps_, decay_, step_size_, inverse_correction_;
};

/// Passed by value, so that a launch needs no table in device memory.
template <class T>
struct AdamBatch {
  static constexpr int capacity = 32;
  static constexpr int per_block = block_size * Pack<float>::count;
  AdamTensor<T> tensors[capacity];
  /// The block after each tensor's last.
  int ends[capacity];
  int size = 0;

  void add(const AdamTensor<T>& tensor) {
    if (size == capacity) throw std::length_error("too many tensors for one AdamW launch");
    tensors[size] = tensor;
    ends[size] = (size > 0 ? ends[size - 1] : 0) + blocks_for(tensor.count, per_block);
    ++size;
  }
};

template <int Count, class T>
__device__ void update_pack(const AdamTensor<T>& tensor, const AdamStep& step, int first) {
  using Floats = Pack<float, Count>;
  Floats weights = Floats::load(tensor.master + first);
  Floats gradients = Floats::load(tensor.gradient + first);
  Floats m = Floats::load(tensor.first_moment + first);
  Floats v = Floats::load(tensor.second_moment + first);
  Pack<T, Count> rounded;
  for (int i = 0; i < Count; ++i) {
    step(weights[i], gradients[i], m[i], v[i]);
    rounded[i] = T(weights[i]);
  }
  weights.store(tensor.master + first);
  m.store(tensor.first_moment + first);
  v.store(tensor.second_moment + first);
  if constexpr (!std::is_same_v<T, float>) rounded.store(tensor.weight + first);
}

template <class T>
__global__ void adamw_kernel(const __grid_constant__ AdamBatch<T> batch, const AdamStep step) {
  int index = 0;
  while (static_cast<int>(blockIdx.x) >= batch.ends[index]) ++index;
  const AdamTensor<T> tensor = batch.tensors[index];
  const int block = blockIdx.x - (index > 0 ? batch.ends[index - 1] : 0);
  constexpr int width = Pack<float>::count;
  const int first = (block * block_size + threadIdx.x) * width;
  if (first + width <= tensor.count) return update_pack<width>(tensor, step, first);
  for (int i = first; i < tensor.count; ++i) update_pack<1>(tensor, step, i);
}

template <class T>
void adamw(const AdamBatch<T>& batch, const AdamStep& step, cudaStream_t stream) {
  adamw_kernel<<<batch.ends[batch.size - 1], block_size, 0, stream>>>(batch, step);
}

}  // namespace kernels
