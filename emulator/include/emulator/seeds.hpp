#pragma once

#include <cstdint>

namespace twinstep::emulator {

/// An arithmetic seed under which every multiplication and addition that may fuse does. Two copies
/// of one expression then round alike, on whichever lines they stand.
constexpr std::uint64_t always_contracting(std::uint64_t seed) { return seed | 0xFFFFFFFF00000000; }

}  // namespace twinstep::emulator
