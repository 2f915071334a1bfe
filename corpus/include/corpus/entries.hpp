// The fuzzing corpus: one small file for each case that is worth keeping. docs/fuzzing.md gives the
// format. Any number of processes may read and write one folder, and none takes a lock.
#pragma once

#include <core/feedback.hpp>

#include <filesystem>
#include <map>

namespace twinstep {

struct CorpusEntry {
  std::map<std::string, std::string, std::less<>> choices;
  // The rest is a cache, which holds only for one build of the target.
  std::string build;
  int cost = 0;  ///< The logarithm of its work.
  /// Those that no entry of its cost or less had when it was added.
  std::vector<std::uint32_t> features;
  std::vector<Operands> compared;
  TWINSTEP_FIELDS(choices, build, cost, features, compared)
};

/// A hash of its choices.
std::uint64_t key_of(const CorpusEntry& entry);

/// A hash of the bytes of these files.
std::string build_of(const std::vector<std::string>& modules);

class EntryFolder {
 public:
  EntryFolder(const std::filesystem::path& corpus, const std::string& target);

  /// A corrupt file is moved out of the way. That, and one that is too new, adds a line to `notes`.
  std::vector<CorpusEntry> read(std::vector<std::string>& notes) const;
  /// Throws UsageError if it cannot.
  void write(const CorpusEntry& entry) const;
  void remove(std::uint64_t key) const;

 private:
  std::filesystem::path path_of(std::uint64_t key) const;

  std::filesystem::path folder_;
};

/// A target's name as that of a folder.
std::string folder_name(std::string target);

/// Moves a file to the same place under CORPUS/corrupt, and gives a line that says so.
std::string set_aside(const std::filesystem::path& corpus, const std::filesystem::path& file,
                      std::string_view why);

}  // namespace twinstep
