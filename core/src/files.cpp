#include <core/files.hpp>

#include <core/errors.hpp>
#include <core/text.hpp>

#include <cerrno>
#include <fstream>
#include <random>

namespace twinstep {

namespace fs = std::filesystem;

void replace_file(const fs::path& path, const std::function<void(const fs::path&)>& write) {
  // Process numbers repeat across the machines that share a file system.
  const fs::path temporary = text("{}.{:08x}.tmp", path.string(), std::random_device()());
  try {
    if (path.has_parent_path()) fs::create_directories(path.parent_path());
    write(temporary);
    fs::rename(temporary, path);
  } catch (const std::exception& error) {
    std::error_code ignored;
    fs::remove(temporary, ignored);
    const auto* system = dynamic_cast<const std::system_error*>(&error);
    throw UsageError(text("cannot write {}: {}; choose another path", path.string(),
                          system != nullptr ? system->code().message() : error.what()));
  }
}

void write_text_file(const fs::path& path, std::string_view content) {
  const auto write = [&](const fs::path& to) {
    std::ofstream file(to, std::ios::app);
    file << content << std::flush;
    if (!file) throw std::system_error(errno, std::generic_category());
  };
  if (path == "-") return write("/dev/stdout");
  std::error_code ignored;
  if (fs::is_other(path, ignored) || path.parent_path() == "/dev") return write(path);
  replace_file(path, write);
}

}  // namespace twinstep
