// The work that is running now.
#pragma once

#include <cfenv>

#include "device/state.hpp"

namespace twinstep::emulator {

/// Enters work in its stream, and for its lifetime gives it the default floating-point environment
/// and access to memory that is guarded from the host. Needs the device's lock.
class Underway {
 public:
  explicit Underway(Work work);
  ~Underway();
  Underway(const Underway&) = delete;
  Underway& operator=(const Underway&) = delete;

  const Work& work() const { return work_; }
  const Clock& clock() const { return clock_; }
  /// All stamps below this are of accesses that come before this work.
  Stamp floor() const { return floor_; }
  Stamp first_stamp() const { return first_record_ * warp_size; }
  bool follows(WorkId earlier) const;

  /// Must come before the allocation's shadow is used.
  void touch(Allocation& allocation) {
    if (std::atomic_ref(allocation.touched_by).load(std::memory_order_acquire) != work_.id)
      first_touch(allocation);
  }

  /// If it returns true, all records have new numbers.
  bool collect_history();

 private:
  void first_touch(Allocation& allocation);
  void find_floor();

  Work work_;
  Clock clock_;
  std::uint32_t first_record_ = 0;
  Stamp floor_ = 0;
  std::mutex touch_mutex_;
  std::vector<Allocation*> host_visible_;
  std::fenv_t host_environment_{};
};

}  // namespace twinstep::emulator
