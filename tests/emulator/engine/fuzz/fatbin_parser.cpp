// Any bytes must yield text or be refused with ptx::Error.
#include <cstdint>

#include "ptx/error.hpp"
#include "ptx/fatbin.hpp"

namespace ptx = twinstep::emulator::ptx;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    ptx::extract_ptx(std::as_bytes(std::span(data, size)), 80);
  } catch (const ptx::Error&) {
    return 0;
  }
  return 0;
}
