// Seeds derived from seeds. Integer arithmetic only, so that they are the same on every CPU.
#pragma once

#include <cstdint>
#include <string_view>

namespace twinstep {

/// SplitMix64's output function.
constexpr std::uint64_t scramble(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

constexpr std::uint64_t derive(std::uint64_t seed, std::uint64_t index) {
  return scramble(scramble(seed) + (index + 1) * 0x9e3779b97f4a7c15);
}

constexpr std::uint64_t derive(std::uint64_t seed, std::string_view name) {
  for (const char c : name)
    seed = scramble(seed + 0x9e3779b97f4a7c15) ^ static_cast<std::uint8_t>(c);
  return scramble(seed);
}

}  // namespace twinstep
