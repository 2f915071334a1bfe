#include "device/underway.hpp"

namespace twinstep::emulator {
namespace {

/// What the event clock charges for any piece of work, besides its instructions.
constexpr double work_cost_milliseconds = 0.002;

}  // namespace

Underway::Underway(Work work)
    : work_(std::move(work)), clock_(state().timeline.clock(work_.stream)) {
  State& device = state();
  work_.id = ++device.latest_work;
  work_.launch = device.launches;
  device.milliseconds += work_cost_milliseconds;
  std::fegetenv(&host_environment_);
  std::fesetenv(FE_DFL_ENV);
  if (!device.checks_all()) return;

  device.history.add_work(work_);
  first_record_ = device.history.size();
  device.timeline.add_work(work_.stream, work_.id, first_record_);
  if (!collect_history()) find_floor();
  device.host_guard.lift();
}

Underway::~Underway() {
  std::fesetenv(&host_environment_);
  State& device = state();
  if (!device.checks_all()) return;
  for (Allocation* allocation : host_visible_)
    device.host_guard.watch(*allocation, work_, first_stamp());
  device.host_guard.restore();
}

bool Underway::follows(WorkId earlier) const {
  return earlier == 0 ||
         state().timeline.precedes(state().history.work(earlier).stream, earlier, clock_);
}

void Underway::first_touch(Allocation& allocation) {
  const std::lock_guard lock(touch_mutex_);
  if (allocation.touched_by == work_.id) return;
  allocation.shadow.reserve();
  if (allocation.host_visible) host_visible_.push_back(&allocation);
  std::atomic_ref(allocation.touched_by).store(work_.id, std::memory_order_release);
}

void Underway::find_floor() {
  floor_ = state().timeline.first_unordered_record(clock_, first_record_) * warp_size;
}

bool Underway::collect_history() {
  State& device = state();
  if (!device.history.wants_collection()) return false;
  std::vector<Shadow*> shadows;
  for (Allocation* allocation : device.memory.live()) shadows.push_back(&allocation->shadow);
  const std::vector<std::uint32_t> numbers = device.history.collect(shadows, work_.id);
  device.timeline.renumber_records(numbers);
  first_record_ = numbers[first_record_ - 1];
  find_floor();
  return true;
}

}  // namespace twinstep::emulator
