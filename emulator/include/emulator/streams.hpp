// Streams, events, and the order that they give to work.
//
// Work runs inside the call that enqueues it. The checks do not rely on that: they judge it by the
// order that streams, events and synchronisation promise, so a client must make exactly the
// synchronising calls that the real runtime implies, and no more.
#pragma once

#include <cstdint>
#include <optional>

namespace twinstep::emulator {

/// Handles are never reused. Passing one that does not exist throws std::invalid_argument.
enum class Stream : std::uint64_t { legacy = 0 };
enum class Event : std::uint64_t {};

/// A blocking stream and the legacy stream wait for each other's earlier work.
enum class StreamKind { blocking, non_blocking };

Stream create_stream(StreamKind kind);
void destroy_stream(Stream stream);

Event create_event();
void destroy_event(Event event);
void record_event(Event event, Stream stream);
/// Orders the stream's later work after the event's latest record, if there is one.
void wait_for_event(Stream stream, Event event);

/// When the event was last recorded, on a clock that advances with the emulated work. It is the
/// same in every run, and says nothing about a GPU's speed.
std::optional<double> event_milliseconds(Event event);

/// Each orders the host, and all that it enqueues later, after the work named. A query that answers
/// "done" must call these as well.
void synchronize_stream(Stream stream);
void synchronize_event(Event event);
void synchronize_device();

}  // namespace twinstep::emulator
