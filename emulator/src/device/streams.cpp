#include "device/state.hpp"

namespace twinstep::emulator {
namespace {

/// So that two events are never recorded at the same instant.
constexpr double event_cost_milliseconds = 0.001;

}  // namespace

Stream create_stream(StreamKind kind) { return Locked()->timeline.create_stream(kind); }
void destroy_stream(Stream stream) { Locked()->timeline.destroy_stream(stream); }
Event create_event() { return Locked()->timeline.create_event(); }
void destroy_event(Event event) { Locked()->timeline.destroy_event(event); }
void wait_for_event(Stream stream, Event event) { Locked()->timeline.wait(stream, event); }
std::optional<double> event_milliseconds(Event event) {
  return Locked()->timeline.milliseconds(event);
}

void record_event(Event event, Stream stream) {
  const Locked device;
  device->timeline.record(event, stream, device->milliseconds += event_cost_milliseconds);
}

void synchronize_stream(Stream stream) {
  const Locked device;
  device->timeline.settle(device->timeline.clock(stream));
  device->host_guard.drop_settled();
}

void synchronize_event(Event event) {
  const Locked device;
  device->timeline.settle(device->timeline.clock(event));
  device->host_guard.drop_settled();
}

void synchronize_device() {
  const Locked device;
  device->timeline.settle_all();
  device->host_guard.drop_settled();
}

}  // namespace twinstep::emulator
