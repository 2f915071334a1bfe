// Dropout that stores no mask for itself: backward draws the same numbers again.
#pragma once

#include "planted.cuh"

struct Draws {
  std::uint64_t seed, offset;
  float p;
  __device__ bool keeps(int i) const { return random_unit(seed, offset + i) >= p; }
};

/// Forward and backward are the same. `mask` may be null.
template <class T>
__global__ void drop(T* out, std::uint8_t* mask, const T* in, Draws draws, int count) {
  const int i = thread_index();
  if (i >= count) return;
  out[i] = T(draws.keeps(i) ? float(in[i]) / (1 - draws.p) : 0);
  if (mask != nullptr) mask[i] = draws.keeps(i);
}

inline void run_dropout(twinstep::Step& s, std::uint64_t forward_offset,
                        std::uint64_t backward_offset) {
  const int count = s.dim("N"), blocks = blocks_for(count, 128);
  twinstep::dispatch(s.dtype(), [&](auto zero) {
    using T = decltype(zero);
    drop<<<blocks, 128, 0, s.stream()>>>(s.output<T>("y"), s.output<std::uint8_t>("mask"),
                                         s.input<T>("x"), {s.seed(), forward_offset, s.hyper("p")},
                                         count);
    drop<<<blocks, 128, 0, s.stream()>>>(s.grad<T>("x"), nullptr, s.grad<T>("y"),
                                         {s.seed(), backward_offset, s.hyper("p")}, count);
  });
}

/// How many numbers an instance has drawn.
struct Generator {
  std::uint64_t offset = 0;
};

inline void make_generator(twinstep::Step& s) { s.emplace<Generator>(); }
