// Source lines as small numbers, which stay valid after their module is unloaded.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace twinstep::emulator {

enum class Location : std::uint32_t { unknown = 0 };

struct SourceLine {
  Location location = Location::unknown;
  bool in_user_code = false;
  bool merged = false;  ///< The compiler gave it no line, so this is that of the code before.
  std::uint16_t column = 0;
};

Location intern_location(std::string_view path, std::uint32_t line);
/// "path:line", or empty.
std::string location_text(Location location);

/// Whether a file belongs to the system or the CUDA toolkit, and so is not where a user would look.
bool is_library_path(std::string_view path);

}  // namespace twinstep::emulator
