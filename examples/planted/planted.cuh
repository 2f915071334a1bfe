// Each file here holds a reference, a kernel with one realistic bug, and that kernel put right.
#pragma once

#include <twinstep/twinstep.hpp>

enum class Version { planted, correct };

/// Registers planted/NAME and correct/NAME with one contract. The calls may name their Version as
/// V.
#define TWINS(name, reference, ...)                           \
  namespace planted_##name {                                  \
    constexpr Version V = Version::planted;                   \
    TWINSTEP_TARGET("planted/" #name, reference) __VA_ARGS__; \
  }                                                           \
  namespace correct_##name {                                  \
    constexpr Version V = Version::correct;                   \
    TWINSTEP_TARGET("correct/" #name, reference) __VA_ARGS__; \
  }                                                           \
  static_assert(true)

constexpr int ignored_label = -100;

constexpr int blocks_for(int items, int per_block) { return (items + per_block - 1) / per_block; }

__device__ inline int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ inline float warp_sum(float value) {
  for (int d = 16; d > 0; d /= 2) value += __shfl_xor_sync(~0U, value, d);
  return value;
}

__device__ inline float warp_max(float value) {
  for (int d = 16; d > 0; d /= 2) value = fmaxf(value, __shfl_xor_sync(~0U, value, d));
  return value;
}

/// The sum of term(0) to term(count - 1), by one warp. Every lane gets it.
template <class Term>
__device__ float sum_over(int count, Term term) {
  float sum = 0;
  for (int i = threadIdx.x % 32; i < count; i += 32) sum += term(i);
  return warp_sum(sum);
}

/// log(sum(exp(row))), by one warp.
template <class T>
__device__ float log_sum_exp(const T* row, int count) {
  float largest = -INFINITY;
  for (int i = threadIdx.x % 32; i < count; i += 32) largest = fmaxf(largest, float(row[i]));
  largest = warp_max(largest);
  return largest + logf(sum_over(count, [&](int i) { return expf(float(row[i]) - largest); }));
}

/// In [0, 1), from a seed and a counter.
__device__ inline float random_unit(std::uint64_t seed, std::uint64_t counter) {
  std::uint64_t x = seed + counter * 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return float(unsigned(x >> 40)) * 0x1p-24f;
}
