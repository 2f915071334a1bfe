// The program's streams and events, and how work gets onto a stream.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "cudart/work.hpp"

namespace twinstep::cudart {

struct Capture;

/// A place in a graph under capture: after all of `nodes`.
struct CapturePoint {
  std::shared_ptr<Capture> capture;  ///< Null outside any capture.
  std::vector<cudaGraphNode_t> nodes;
};

struct StreamRecord {
  emulator::Stream stream = emulator::Stream::legacy;
  unsigned flags = cudaStreamDefault;
  int priority = 0;
  CapturePoint captured = {};
  std::map<int, cudaStreamAttrValue> attributes = {};
};

struct EventRecord {
  emulator::Event event;
  unsigned flags = cudaEventDefault;
  CapturePoint captured = {};
};

/// Understands the names of the default streams. Both fail with `cudaErrorInvalidResourceHandle`.
StreamRecord& find_stream(cudaStream_t handle);
EventRecord& find_event(cudaEvent_t handle);

/// Runs the work on the stream, or adds it to the graph that the stream is capturing.
void submit(cudaStream_t handle, Work work);

/// Waits for the stream on the host.
void synchronize(cudaStream_t handle);

/// For `cudaDeviceReset`, after which the emulator no longer knows them.
void forget_streams();
void forget_events();

/// While one is alive, the null stream means this thread's own stream.
class PerThreadDefaultStream {
 public:
  PerThreadDefaultStream();
  ~PerThreadDefaultStream();
  PerThreadDefaultStream(const PerThreadDefaultStream&) = delete;
  PerThreadDefaultStream& operator=(const PerThreadDefaultStream&) = delete;

 private:
  bool outer_;
};

}  // namespace twinstep::cudart
