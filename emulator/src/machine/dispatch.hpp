// Builds a function once per instruction set, and chooses at run time.
//
// The bodies are plain loops over lanes, which the compiler vectorises. They give the same bits in
// every build, since contraction is off and no sum is reordered.
#pragma once

#include <cfenv>

#include "code/lanes.hpp"
#include "numeric/formats.hpp"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace twinstep::emulator {

enum class InstructionSet : std::uint8_t { baseline, avx2, avx512 };

/// The best that the processor has. The variable TWINSTEP_INSTRUCTION_SET can lower it.
InstructionSet instruction_set();

/// SSE2 on x86-64, NEON on aarch64.
struct Baseline {
  static void set_rounding(Rounding rounding) {
    constexpr int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    std::fesetround(modes[static_cast<int>(rounding) & 3]);
  }

  static Mask true_lanes(const Row& predicate) {
    Mask lanes = 0;
    for (unsigned lane = 0; lane < warp_size; ++lane) lanes |= predicate[lane] & lane_bits[lane];
    return lanes;
  }

  static Row permute(const Row& values, const Row& sources) {
    Row result;
    for (unsigned lane = 0; lane < warp_size; ++lane) result[lane] = values[sources[lane]];
    return result;
  }
};

#if defined(__x86_64__)
/// The few things that compilers do not find by themselves.
struct Avx {
  [[gnu::target("avx2")]] static Mask true_lanes(const Row& predicate) {
    Mask lanes = 0;
    for (unsigned lane = 0; lane < warp_size; lane += 8) {
      lanes |= static_cast<Mask>(_mm256_movemask_ps(
                   _mm256_load_ps(reinterpret_cast<const float*>(&predicate.words[lane]))))
               << lane;
    }
    return lanes;
  }

  [[gnu::target("avx2")]] static Row permute(const Row& values, const Row& sources) {
    const auto* parts = reinterpret_cast<const __m256*>(values.words);
    Row result;
    for (unsigned lane = 0; lane < warp_size; lane += 8) {
      const __m256i index =
          _mm256_load_si256(reinterpret_cast<const __m256i*>(&sources.words[lane]));
      const __m256 odd = _mm256_castsi256_ps(_mm256_slli_epi32(index, 28));
      const __m256 low = _mm256_blendv_ps(_mm256_permutevar8x32_ps(parts[0], index),
                                          _mm256_permutevar8x32_ps(parts[1], index), odd);
      const __m256 high = _mm256_blendv_ps(_mm256_permutevar8x32_ps(parts[2], index),
                                           _mm256_permutevar8x32_ps(parts[3], index), odd);
      _mm256_store_ps(
          reinterpret_cast<float*>(&result.words[lane]),
          _mm256_blendv_ps(low, high, _mm256_castsi256_ps(_mm256_slli_epi32(index, 27))));
    }
    return result;
  }

  /// The C library is never called for arithmetic here, so the x87 unit need not be told.
  static void set_rounding(Rounding rounding) {
    constexpr unsigned modes[] = {_MM_ROUND_NEAREST, _MM_ROUND_TOWARD_ZERO, _MM_ROUND_DOWN,
                                  _MM_ROUND_UP};
    _mm_setcsr(_MM_MASK_MASK | modes[static_cast<int>(rounding) & 3]);
  }
};
#endif

template <class Body, class Function = decltype(&Body::template run<Baseline>)>
struct Builds;

template <class Body, class Result, class... Parameters>
struct Builds<Body, Result (*)(Parameters...)> {
  [[gnu::flatten]] static Result baseline(Parameters... arguments) {
    return Body::template run<Baseline>(arguments...);
  }

#if defined(__x86_64__)
  [[gnu::flatten, gnu::target("avx2,fma,bmi,bmi2,popcnt")]] static Result avx2(
      Parameters... arguments) {
    return Body::template run<Avx>(arguments...);
  }
  [[gnu::flatten,
    gnu::target("avx512f,avx512vl,avx512bw,avx512dq,fma,bmi,bmi2,popcnt")]] static Result
  avx512(Parameters... arguments) {
    return Body::template run<Avx>(arguments...);
  }
#endif
};

/// `Body::run<Processor>`, built for this processor.
template <class Body>
auto vectorised() {
#if defined(__x86_64__)
  if (instruction_set() == InstructionSet::avx512) return &Builds<Body>::avx512;
  if (instruction_set() == InstructionSet::avx2) return &Builds<Body>::avx2;
#endif
  return &Builds<Body>::baseline;
}

}  // namespace twinstep::emulator
