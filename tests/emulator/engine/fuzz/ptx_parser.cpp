// Any text must parse or be refused with ptx::Error.
#include <cstdint>
#include <string_view>

#include "ptx/error.hpp"
#include "ptx/syntax.hpp"

namespace ptx = twinstep::emulator::ptx;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  try {
    if (!text.starts_with(".version") && !text.starts_with("//")) ptx::parse_body(text);
    for (const auto& [name, function] : ptx::parse_module(text).functions)
      ptx::parse_body(function.body);
  } catch (const ptx::Error&) {
    return 0;
  }
  return 0;
}
