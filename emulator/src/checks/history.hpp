// The accesses that stamps refer to. One record serves all lanes of a warp's instruction.
#pragma once

#include <atomic>
#include <span>
#include <string>
#include <unordered_map>

#include "checks/shadow.hpp"
#include "code/step.hpp"
#include "device/timeline.hpp"
#include "emulator/reporting.hpp"

namespace twinstep::emulator {

/// How far apart two accesses are that nothing orders.
enum class Distance : std::uint8_t { ordered, lane, warp, block, work };

struct Record {
  WorkId work = 0;  ///< 0 for an access that was undone.
  std::uint32_t block = 0;
  std::uint32_t time = 0;  ///< On its block's clock.
  Location location = Location::unknown;
  std::uint8_t warp = 0;
  Manner manner;
  std::uint8_t element_bytes = 0;
  /// For a write: up to this distance, other threads stored the same value at the same time.
  Distance alike = Distance::ordered;

  bool operator==(const Record&) const = default;
};

/// One launch, copy or library call.
struct Work {
  WorkId id = 0;
  Stream stream = Stream::legacy;
  std::string name;
  bool is_kernel = false;
  std::uint64_t launch = 0;
  Dim3 grid;
  Dim3 block;
  HostSite site;  ///< Unless it is a kernel.
};

Dim3 unflatten(std::uint64_t index, Dim3 size);
std::string describe_thread(const Work& work, std::uint32_t block, unsigned thread);

/// Drops the records in [first, end) that no stamp names, and renumbers the rest in their order.
/// `records` starts at `first`. Returns the new number of each, and of `end`.
std::vector<std::uint32_t> compact_records(Record* records, std::uint32_t first, std::uint32_t end,
                                           std::span<Shadow* const> shadows);

/// The records of global memory. They never move, except in `collect`.
class History {
 public:
  static constexpr std::uint32_t capacity = std::uint32_t{1} << 27;

  Record* records() const { return records_; }
  std::uint32_t size() const { return size_; }
  /// The number of the first of `count` new records. Safe from several threads.
  std::uint32_t extend(std::uint32_t count);

  Work& add_work(Work work);
  const Work& work(WorkId id) const { return works_.at(id); }

  bool wants_collection() const { return size_ + works_.size() * 16 > threshold_; }
  /// Returns the new numbers as `compact_records` does, from record 1 on. Keeps the work `current`.
  std::vector<std::uint32_t> collect(std::span<Shadow* const> shadows, WorkId current);

 private:
  static constexpr std::size_t least_threshold = 65536;

  Record* records_ = nullptr;
  std::atomic<std::uint32_t> size_ = 1;
  std::size_t threshold_ = least_threshold;
  std::unordered_map<WorkId, Work> works_;
};

}  // namespace twinstep::emulator
