// What the launchers share.
#pragma once

#include "fused/kernels.hpp"
#include "kernels/common.cuh"

namespace fused {

using namespace twinstep;
using kernels::block_size;
using kernels::blocks_for;
using kernels::lane;
using kernels::Pack;
using kernels::warp_size;
using kernels::warp_sum;
using kernels::warps_per_block;

/// Makes a kernel's launcher from a generic function of the Step and a zero of its storage type.
template <class Launcher>
Target::Call typed(Launcher launcher) {
  return
      [launcher](Step& s) { s.dtype() == bf16 ? launcher(s, __nv_bfloat16{}) : launcher(s, 0.0f); };
}

__device__ inline int thread_index() { return blockIdx.x * block_size + threadIdx.x; }

/// A tensor of [batch, time, heads, width], which may be a view into a wider one.
template <class T>
struct Heads {
  Heads(Step& s, const char* name)
      : first(s.tensor<T>(name)),
        batch_stride(s.stride(name, 0)),
        time_stride(s.stride(name, 1)),
        head_stride(s.stride(name, 2)) {}

  __device__ T* row(int batch, int time, int head) const {
    return first + batch * batch_stride + time * time_stride + head * head_stride;
  }

  T* first;
  std::int64_t batch_stride, time_stride, head_stride;
};

}  // namespace fused
