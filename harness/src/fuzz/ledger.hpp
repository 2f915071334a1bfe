// The life of findings. The corpus's reproducers are the record, and an empty file beside one says
// that it has been seen to pass.
#pragma once

#include "campaign/settings.hpp"
#include "fuzz/recurrence.hpp"

namespace twinstep {

class Ledger {
 public:
  explicit Ledger(RunSummary& summary) : summary_(summary) {}

  /// Runs the stored findings of the campaign's targets and of the kernels that the summary has
  /// verified them with, each on the kind of device where it was found.
  void recheck(const Campaign& campaign, const std::optional<Campaign>& on_gpu);

  /// Counts a failure towards the finding that it repeats. False if there is none.
  bool fold(const std::string& target, const Failure& failure);
  /// Stores and prints a finding, unless it repeats one. `found` is what `smallest` was shrunk
  /// from.
  void add(const Campaign& campaign, const std::string& target, const Minimized& found,
           Minimized smallest, Recurrence recurrence);

 private:
  struct Sighting {
    std::string target;
    Failure failure;
    std::size_t finding;
  };

  void recheck(const Campaign& campaign, const LocatedTarget& target, const std::string& owner,
               const std::filesystem::path& path, const struct Reproducer& stored);
  std::optional<std::size_t> find(const std::string& target, const Failure& failure) const;

  RunSummary& summary_;
  std::vector<Sighting> sightings_;
  std::set<std::string> fixed_;  ///< Signatures, of this run and of earlier ones.
};

}  // namespace twinstep
