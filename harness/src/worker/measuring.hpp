// Measures one call: its time between two events, and on the emulator its counts.
#pragma once

#include "worker/allocation.hpp"

namespace twinstep {

class Measuring {
 public:
  /// Flushes the L2 cache, and starts.
  explicit Measuring(Device& device);

  /// Waits for the whole device first, so that no work hides in a stream of the target's own.
  protocol::Measurement finish();

 private:
  Device& device_;
  Device::Event start_;
  Device::Event end_;
};

}  // namespace twinstep
