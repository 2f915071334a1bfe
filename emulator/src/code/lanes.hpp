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

/// A 32-bit register of a whole warp. Narrower values are zero-extended; wider ones take two rows.
struct alignas(64) Row {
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
  Row merged;
  for (unsigned lane = 0; lane < warp_size; ++lane) {
    merged[lane] = to[lane] ^ ((to[lane] ^ from[lane]) & spread(lanes, lane));
  }
  to = merged;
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
