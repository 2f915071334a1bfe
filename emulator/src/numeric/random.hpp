// Seeded choices that are the same on every platform.
#pragma once

#include <cstdint>

namespace twinstep::emulator {

/// SplitMix64's output function over two values.
constexpr std::uint64_t mix(std::uint64_t a, std::uint64_t b) {
  std::uint64_t value = a + (b + 1) * 0x9E3779B97F4A7C15;
  value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9;
  value = (value ^ value >> 27) * 0x94D049BB133111EB;
  return value ^ value >> 31;
}

class Random {
 public:
  explicit Random(std::uint64_t seed = 0) : seed_(seed) {}
  std::uint64_t next() { return mix(seed_, drawn_++); }
  std::uint32_t below(std::uint32_t limit) { return (next() >> 32) * limit >> 32; }

  template <class Sequence>
  void shuffle(Sequence& sequence) {
    for (auto size = static_cast<std::uint32_t>(sequence.size()); size > 1; --size) {
      const std::uint32_t chosen = below(size);
      const auto last = sequence[size - 1];
      sequence[size - 1] = sequence[chosen];
      sequence[chosen] = last;
    }
  }

 private:
  std::uint64_t seed_;
  std::uint64_t drawn_ = 0;
};

}  // namespace twinstep::emulator
