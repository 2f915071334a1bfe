#pragma once

#include <numeric>

#include "machine/grid.hpp"

namespace twinstep::emulator {

/// The seeded order in which a grid's blocks start.
///
/// Code that waits for other blocks may rely on GPUs starting them roughly by index, as a scan with
/// look-back does. For such code, only blocks that fit on the GPU together change places.
class BlockOrdering {
 public:
  explicit BlockOrdering(const Grid& grid)
      : seed_(grid.seed),
        blocks_(grid.blocks()),
        window_(grid.program.polls_global ? std::min(grid.capacity, max_window) : blocks_) {}

  std::uint64_t operator[](std::uint64_t position) const {
    const std::uint64_t start = position / window_ * window_;
    const std::uint64_t size = std::min(window_, blocks_ - start);
    std::uint64_t stride = mix(seed_, 2 * start) % size;
    while (std::gcd(stride, size) != 1) ++stride;
    return start + (__uint128_t{stride} * (position - start) + mix(seed_, 2 * start + 1)) % size;
  }

 private:
  /// Each block that waits holds its registers, so a larger window only costs time.
  static constexpr std::uint64_t max_window = 32;

  std::uint64_t seed_;
  std::uint64_t blocks_;
  std::uint64_t window_;
};

}  // namespace twinstep::emulator
