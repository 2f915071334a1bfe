// Lets one launch work on many tensors, each with as many blocks as it needs.
#pragma once

#include "common.cuh"

namespace kernels {

/// Passed by value, so that a launch needs no table in device memory. A Tensor has a `count`.
template <class Tensor, int PerBlock>
struct TensorBatch {
  static constexpr int capacity = 32;

  Tensor tensors[capacity];
  /// The block after each tensor's last.
  int ends[capacity];
  int size = 0;

  int blocks() const { return size > 0 ? ends[size - 1] : 0; }

  void add(const Tensor& tensor) {
    if (size == capacity) throw std::length_error("too many tensors for one launch");
    tensors[size] = tensor;
    ends[size] = blocks() + blocks_for(tensor.count, PerBlock);
    ++size;
  }

  /// This block's tensor, and where in it the block starts.
  __device__ Tensor find(int& first) const {
    int index = 0;
    while (static_cast<int>(blockIdx.x) >= ends[index]) ++index;
    first = (blockIdx.x - (index > 0 ? ends[index - 1] : 0)) * PerBlock;
    return tensors[index];
  }
};

}  // namespace kernels
