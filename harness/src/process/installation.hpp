// Where twinstep's own files are. They are found from the running program, so a copy works
// anywhere.
#pragma once

#include <filesystem>
#include <vector>

namespace twinstep {

/// Holds the worker, the emulator, the probe and the bundled module.
std::filesystem::path library_folder();
/// Throws if the file is not in that folder.
std::filesystem::path installed_file(const char* name);
std::vector<std::filesystem::path> stand_in_libraries();

}  // namespace twinstep
