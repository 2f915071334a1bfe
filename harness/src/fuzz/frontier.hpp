// The entries of a corpus, each kept for the features that it is the cheapest to have.
#pragma once

#include <corpus/entries.hpp>

#include <unordered_map>

namespace twinstep {

class Frontier {
 public:
  /// Those of the features that no entry of this cost or less has.
  std::vector<std::uint32_t> gains(std::vector<std::uint32_t> features, int cost) const;
  /// Gives the keys of the entries that are of no more use, which may include this one.
  std::vector<std::uint64_t> add(CorpusEntry entry);

  const std::map<std::uint64_t, CorpusEntry>& entries() const { return entries_; }
  std::size_t features() const { return owners_.size(); }

 private:
  struct Owner {
    std::uint64_t key;
    int cost;
  };

  std::map<std::uint64_t, CorpusEntry> entries_;
  std::unordered_map<std::uint32_t, Owner> owners_;
  std::unordered_map<std::uint64_t, std::size_t> owned_;
};

}  // namespace twinstep
