#include "device/timeline.hpp"

#include <algorithm>
#include <stdexcept>

namespace twinstep::emulator {
namespace {

WorkId latest(const Clock& clock, Stream stream) {
  const auto found = clock.find(stream);
  return found == clock.end() ? 0 : found->second;
}

}  // namespace

Timeline::StreamState& Timeline::find(Stream stream) {
  const auto found = streams_.find(stream);
  if (found == streams_.end()) throw std::invalid_argument("no such stream");
  return found->second;
}

Timeline::EventState& Timeline::find(Event event) {
  const auto found = events_.find(event);
  if (found == events_.end()) throw std::invalid_argument("no such event");
  return found->second;
}

void Timeline::join(Clock& clock, const Clock& other) const {
  for (const auto& [stream, work] : other) {
    if (!is_settled(stream, work)) clock[stream] = std::max(clock[stream], work);
  }
  std::erase_if(clock, [this](const auto& entry) { return is_settled(entry.first, entry.second); });
}

Stream Timeline::create_stream(StreamKind kind) {
  return streams_.emplace(Stream{++handles_}, StreamState{kind, {}}).first->first;
}

void Timeline::destroy_stream(Stream stream) {
  if (stream == Stream::legacy)
    throw std::invalid_argument("the legacy stream cannot be destroyed");
  if (find(stream).kind == StreamKind::blocking) join(destroyed_blocking_, find(stream).clock);
  streams_.erase(stream);
}

Event Timeline::create_event() {
  return events_.emplace(Event{++handles_}, EventState{}).first->first;
}

void Timeline::destroy_event(Event event) {
  find(event);
  events_.erase(event);
}

void Timeline::reset() {
  const std::uint64_t handles = handles_;
  *this = Timeline();
  handles_ = handles;
}

const Clock& Timeline::clock(Stream stream) {
  StreamState& own = find(stream);
  if (stream == Stream::legacy) {
    for (const auto& [handle, other] : streams_) {
      if (handle != stream && other.kind == StreamKind::blocking) join(own.clock, other.clock);
    }
    join(own.clock, destroyed_blocking_);
  } else if (own.kind == StreamKind::blocking) {
    join(own.clock, find(Stream::legacy).clock);
  }
  return own.clock;
}

void Timeline::add_work(Stream stream, WorkId work, std::uint32_t first_record) {
  find(stream).clock[stream] = work;
  unsettled_[stream].push_back({work, first_record});
}

void Timeline::record(Event event, Stream stream, double milliseconds) {
  find(event) = {clock(stream), milliseconds};
}

void Timeline::wait(Stream stream, Event event) {
  clock(stream);
  join(find(stream).clock, find(event).clock);
}

void Timeline::settle(const Clock& clock) {
  for (const auto& [stream, work] : clock) {
    const auto found = unsettled_.find(stream);
    if (found == unsettled_.end()) continue;
    std::deque<Unsettled>& queue = found->second;
    while (!queue.empty() && queue.front().work <= work) queue.pop_front();
    if (queue.empty()) unsettled_.erase(found);
  }
}

bool Timeline::is_settled(Stream stream, WorkId work) const {
  const auto found = unsettled_.find(stream);
  return found == unsettled_.end() || found->second.front().work > work;
}

bool Timeline::precedes(Stream stream, WorkId work, const Clock& clock) const {
  return work <= latest(clock, stream) || is_settled(stream, work);
}

std::uint32_t Timeline::first_unordered_record(const Clock& clock, std::uint32_t otherwise) const {
  for (const auto& [stream, queue] : unsettled_) {
    const WorkId ordered = latest(clock, stream);
    const auto first =
        std::partition_point(queue.begin(), queue.end(),
                             [ordered](const Unsettled& entry) { return entry.work <= ordered; });
    if (first != queue.end()) otherwise = std::min(otherwise, first->first_record);
  }
  return otherwise;
}

void Timeline::renumber_records(const std::vector<std::uint32_t>& numbers) {
  for (auto& [stream, queue] : unsettled_) {
    for (Unsettled& entry : queue) entry.first_record = numbers[entry.first_record - 1];
  }
}

}  // namespace twinstep::emulator
