// Where the lanes of one access land.
#pragma once

#include "code/step.hpp"
#include "device/arena.hpp"

namespace twinstep::emulator {

enum class Shape : std::uint8_t {
  dense,  ///< All 32 lanes, one after another.
  uniform,
  scattered,
};

/// Lanes that lie within one buffer.
struct Span {
  /// From `data`. An inactive lane repeats the first active one's. If dense, only [0] is set.
  Row offsets;
  std::byte* data = nullptr;
  Shadow* shadow = nullptr;          ///< Null if nothing is tracked.
  std::size_t position = 0;          ///< Of `data`, in the shadow.
  Allocation* allocation = nullptr;  ///< Null in shared memory.
  Mask lanes = 0;
  unsigned bytes = 0;  ///< Per lane.
  Shape shape = Shape::scattered;
  Word window = 0;  ///< In shared memory.

  Word offset(unsigned lane) const {
    return shape == Shape::dense ? offsets[0] + lane * bytes : offsets[lane];
  }
};

/// What the lanes store, packed lane after lane.
struct alignas(64) Payload {
  std::byte bytes[warp_size * 16];
};

}  // namespace twinstep::emulator
