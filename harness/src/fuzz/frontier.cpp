#include "fuzz/frontier.hpp"

#include <algorithm>
#include <utility>

namespace twinstep {

std::vector<std::uint32_t> Frontier::gains(std::vector<std::uint32_t> features, int cost) const {
  std::erase_if(features, [&](std::uint32_t feature) {
    const auto owner = owners_.find(feature);
    return owner != owners_.end() && owner->second.cost <= cost;
  });
  std::sort(features.begin(), features.end());
  features.erase(std::unique(features.begin(), features.end()), features.end());
  return features;
}

std::vector<std::uint64_t> Frontier::add(CorpusEntry entry) {
  const std::uint64_t key = key_of(entry);
  std::vector<std::uint64_t> retired;
  for (const std::uint32_t feature : gains(entry.features, entry.cost)) {
    ++owned_[key];
    const auto [owner, is_new] = owners_.try_emplace(feature, Owner{key, entry.cost});
    if (is_new) continue;
    const std::uint64_t loser = std::exchange(owner->second, {key, entry.cost}).key;
    if (--owned_[loser] > 0) continue;
    owned_.erase(loser);
    entries_.erase(loser);
    retired.push_back(loser);
  }
  if (!owned_.contains(key)) return {key};
  const auto [kept, is_new] = entries_.try_emplace(key, entry);
  if (!is_new)
    kept->second.features.insert(kept->second.features.end(), entry.features.begin(),
                                 entry.features.end());
  return retired;
}

}  // namespace twinstep
