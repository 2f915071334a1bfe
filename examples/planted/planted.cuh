// Each file here holds a reference, a kernel with one realistic bug, and that kernel put right.
#pragma once

#include <twinstep/twinstep.hpp>

enum class Version { planted, correct };

__device__ inline float warp_sum(float value) {
  for (int d = 16; d > 0; d /= 2) value += __shfl_xor_sync(~0U, value, d);
  return value;
}

__device__ inline float warp_max(float value) {
  for (int d = 16; d > 0; d /= 2) value = fmaxf(value, __shfl_xor_sync(~0U, value, d));
  return value;
}
