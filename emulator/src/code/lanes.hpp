// One value for each thread of a warp.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace twinstep::emulator {

using Word = std::uint32_t;
using Wide = std::uint64_t;
/// One bit per lane.
using Mask = std::uint32_t;

inline constexpr unsigned warp_size = 32;
inline constexpr Mask all_lanes = 0xFFFFFFFF;
inline constexpr Word all_bits = 0xFFFFFFFF;

/// Copies in one wide piece. A compiler's own copy may use narrower ones, and a wide load must then
/// wait until those have reached the cache.
inline void copy_eight_words(void* to, const void* from) {
  struct [[gnu::packed, gnu::may_alias]] Eight {
    Word words __attribute__((vector_size(32)));
  };
  static_cast<Eight*>(to)->words = static_cast<const Eight*>(from)->words;
}

inline void copy_row(void* to, const void* from) {
#pragma GCC unroll 4
  for (unsigned byte = 0; byte < warp_size * sizeof(Word); byte += 32) {
    copy_eight_words(static_cast<char*>(to) + byte, static_cast<const char*>(from) + byte);
  }
}

// Before a loop over lanes whose rows are either the same or apart.
#if defined(__clang__)
#define TWINSTEP_LANES_ARE_INDEPENDENT
#else
#define TWINSTEP_LANES_ARE_INDEPENDENT _Pragma("GCC ivdep")
#endif

/// A 32-bit register of a whole warp. Narrower values are zero-extended; wider ones take two rows.
struct alignas(64) Row {
  Row() = default;
  Row(const Row& other) noexcept { copy_row(words, other.words); }
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): copying a row onto itself is harmless.
  Row& operator=(const Row& other) noexcept {
    copy_row(words, other.words);
    return *this;
  }

  Word& operator[](unsigned lane) { return words[lane]; }
  Word operator[](unsigned lane) const { return words[lane]; }
  void fill(Word value) {
    for (Word& word : words) word = value;
  }

  Word words[warp_size];
};

constexpr Wide join(Word low, Word high) { return Wide{high} << 32 | low; }
constexpr Mask lane_bit(unsigned lane) { return Mask{1} << lane; }
constexpr bool has_lane(Mask lanes, unsigned lane) { return (lanes >> lane & 1) != 0; }
constexpr unsigned first_lane(Mask lanes) { return std::countr_zero(lanes); }
constexpr unsigned last_lane(Mask lanes) { return 31 - std::countl_zero(lanes); }

inline constexpr auto lane_bits = [] {
  std::array<Mask, warp_size> bits{};
  for (unsigned lane = 0; lane < warp_size; ++lane) bits[lane] = lane_bit(lane);
  return bits;
}();

/// All ones if `lane` is in `lanes`. Unlike a shift by the lane, this vectorises everywhere.
constexpr Word spread(Mask lanes, unsigned lane) {
  return (lanes & lane_bits[lane]) != 0 ? all_bits : 0;
}

inline void copy_lanes(Row& to, const Row& from, Mask lanes) {
  TWINSTEP_LANES_ARE_INDEPENDENT
  for (unsigned lane = 0; lane < warp_size; ++lane)
    to[lane] ^= (to[lane] ^ from[lane]) & spread(lanes, lane);
}

inline Mask nonzero_lanes(const Row& row) {
  Mask lanes = 0;
  for (unsigned lane = 0; lane < warp_size; ++lane)
    lanes |= lane_bits[lane] & (row[lane] != 0 ? all_bits : 0);
  return lanes;
}

/// Iterates over a mask: `for (const unsigned lane : Lanes{mask})`.
struct Lanes {
  Mask left;

  Lanes begin() const { return *this; }
  static Lanes end() { return {0}; }
  unsigned operator*() const { return first_lane(left); }
  void operator++() { left &= left - 1; }
  bool operator==(const Lanes&) const = default;
};

}  // namespace twinstep::emulator
