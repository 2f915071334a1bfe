#include "process/installation.hpp"

#include <core/text.hpp>

#include <algorithm>

namespace twinstep {

namespace fs = std::filesystem;

fs::path library_folder() {
  const fs::path folder = fs::read_symlink("/proc/self/exe").parent_path();
  return folder.filename() == "bin" ? folder.parent_path() / "lib" / "twinstep" : folder;
}

fs::path installed_file(const char* name) {
  fs::path path = library_folder() / name;
  if (!fs::exists(path)) {
    throw std::runtime_error(
        text("{} is missing; build twinstep again with ./dev build", path.string()));
  }
  return path;
}

std::vector<fs::path> stand_in_libraries() {
  std::vector<fs::path> libraries;
  for (const fs::directory_entry& entry : fs::directory_iterator(installed_file("stand-ins"))) {
    if (entry.path().filename().string().find(".so") != std::string::npos && !entry.is_symlink()) {
      libraries.push_back(entry.path());
    }
  }
  std::sort(libraries.begin(), libraries.end());
  return libraries;
}

}  // namespace twinstep
