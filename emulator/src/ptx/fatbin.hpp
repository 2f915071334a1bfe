// The container in which nvcc embeds device code.
#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace twinstep::emulator::ptx {

/// The extent of the fatbin at `image`, or of the one that a wrapper at `image` points to.
std::span<const std::byte> find_fatbin(const void* image);

/// The PTX that a GPU of `architecture` (80 for sm_80) would take: the newest that is not newer
/// than it, or else the oldest. Empty if there is none. Throws `Error` for a damaged fatbin.
std::string extract_ptx(std::span<const std::byte> fatbin, int architecture);

}  // namespace twinstep::emulator::ptx
