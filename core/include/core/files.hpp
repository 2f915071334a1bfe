#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

namespace twinstep {

/// Has `write` fill a temporary file beside `path`, and renames that, so that no reader ever sees
/// half a file. Makes the folder if need be. Throws UsageError if the file cannot be written.
void replace_file(const std::filesystem::path& path,
                  const std::function<void(const std::filesystem::path&)>& write);

/// As above, but a device or a pipe, is written in place, and "-" is standard output.
void write_text_file(const std::filesystem::path& path, std::string_view content);

}  // namespace twinstep
