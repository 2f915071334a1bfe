// The order that streams, events and the host give to work, as vector clocks.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "emulator/streams.hpp"

namespace twinstep::emulator {

/// Rises with each piece of work, over all streams.
using WorkId = std::uint32_t;

/// The latest work of each stream that comes before some point.
using Clock = std::map<Stream, WorkId>;

/// Work is settled once the host has waited for it. It then comes before all later work, and the
/// clocks forget it.
class Timeline {
 public:
  Stream create_stream(StreamKind kind);
  void destroy_stream(Stream stream);
  Event create_event();
  void destroy_event(Event event);
  void reset();

  /// What the stream's next work will come after.
  const Clock& clock(Stream stream);
  void add_work(Stream stream, WorkId work, std::uint32_t first_record);
  void record(Event event, Stream stream, double milliseconds);
  void wait(Stream stream, Event event);
  const Clock& clock(Event event) { return find(event).clock; }
  std::optional<double> milliseconds(Event event) { return find(event).milliseconds; }

  void settle(const Clock& clock);
  void settle_all() { unsettled_.clear(); }
  bool is_settled(Stream stream, WorkId work) const;
  bool precedes(Stream stream, WorkId work, const Clock& clock) const;

  /// The first record of the earliest work that does not come before `clock`, or else `otherwise`.
  std::uint32_t first_unordered_record(const Clock& clock, std::uint32_t otherwise) const;
  /// Takes the result of `History::collect`.
  void renumber_records(const std::vector<std::uint32_t>& numbers);

 private:
  struct StreamState {
    StreamKind kind = StreamKind::blocking;
    Clock clock;
  };
  struct EventState {
    Clock clock;
    std::optional<double> milliseconds;
  };
  struct Unsettled {
    WorkId work;
    std::uint32_t first_record;
  };

  StreamState& find(Stream stream);
  EventState& find(Event event);
  void join(Clock& clock, const Clock& other) const;

  std::uint64_t handles_ = 0;
  std::map<Stream, StreamState> streams_{{Stream::legacy, {}}};
  std::map<Event, EventState> events_;
  Clock destroyed_blocking_;
  std::map<Stream, std::deque<Unsettled>> unsettled_;
};

}  // namespace twinstep::emulator
