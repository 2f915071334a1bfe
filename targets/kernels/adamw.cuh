// AdamW over all tensors in one launch. It updates fp32 master weights, and rounds them to T.
#pragma once

#include "tensor_batch.cuh"

#include <cmath>

namespace kernels {

template <class T>
struct AdamTensor {
  T* weight;  ///< May be the same memory as `master`.
  float* master;
  const float* gradient;
  float* first_moment;
  float* second_moment;
  int count;
};

class AdamStep {
 public:
  /// What depends only on the step is worked out here, once and in double precision.
  AdamStep(double lr, double beta1, double beta2, double eps, double weight_decay, double step)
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

template <class T>
using AdamBatch = TensorBatch<AdamTensor<T>, block_size * Pack<float>::count>;

template <int Count, class T>
__device__ void update_pack(const AdamTensor<T>& tensor, const AdamStep& step, float scale,
                            int first) {
  using Floats = Pack<float, Count>;
  Floats weights = Floats::load(tensor.master + first);
  Floats gradients = Floats::load(tensor.gradient + first);
  Floats m = Floats::load(tensor.first_moment + first);
  Floats v = Floats::load(tensor.second_moment + first);
  Pack<T, Count> rounded;
  for (int i = 0; i < Count; ++i) {
    step(weights[i], gradients[i] * scale, m[i], v[i]);
    rounded[i] = T(weights[i]);
  }
  weights.store(tensor.master + first);
  m.store(tensor.first_moment + first);
  v.store(tensor.second_moment + first);
  if (static_cast<void*>(tensor.weight) != tensor.master) rounded.store(tensor.weight + first);
}

/// This thread's share of the update, with the gradients times `scale`.
template <class T>
__device__ void update_batch(const AdamBatch<T>& batch, const AdamStep& step, float scale) {
  constexpr int width = Pack<float>::count;
  int first;
  const AdamTensor<T> tensor = batch.find(first);
  first += threadIdx.x * width;
  if (first + width <= tensor.count) return update_pack<width>(tensor, step, scale, first);
  for (int i = first; i < tensor.count; ++i) update_pack<1>(tensor, step, scale, i);
}

template <class T>
__global__ void adamw_kernel(const __grid_constant__ AdamBatch<T> batch, const AdamStep step) {
  update_batch(batch, step, 1);
}

template <class T>
void adamw(const AdamBatch<T>& batch, const AdamStep& step, cudaStream_t stream) {
  adamw_kernel<T><<<batch.blocks(), block_size, 0, stream>>>(batch, step);
}

}  // namespace kernels
