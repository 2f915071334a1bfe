// The file of known findings: lines of "KIND KERNEL # reason".
#pragma once

#include <reports/summary.hpp>

#include <filesystem>

namespace twinstep {

/// Throws UsageError, with the line, for a file that is missing or malformed.
std::vector<KnownFinding> read_known_findings(const std::filesystem::path& path);

/// The first entry that excuses a failure. A failure in no kernel goes by its target's name.
std::optional<std::size_t> find_known(const std::vector<KnownFinding>& known,
                                      const Failure& failure, const std::string& target);

}  // namespace twinstep
