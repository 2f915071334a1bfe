// Runs a call that takes a Step, with no worker: this serves its requests for memory.
#pragma once

#include <core/registry.hpp>

#include "device.hpp"

namespace twinstep::detail {

class LocalCall {
 public:
  using Tensors = std::function<DeviceTensor(const std::string&)>;
  using Allocate = std::function<DeviceTensor(View)>;

  /// Runs the target's set-up for the process, if that is still to do. Workspace comes from
  /// `allocate`, or else from the stream's pool.
  LocalCall(const TargetDefinition& target, abi::InstanceSpec instance, Tensors tensors,
            cudaStream_t stream, Allocate allocate = {});
  LocalCall(const LocalCall&) = delete;
  LocalCall& operator=(const LocalCall&) = delete;

  Invocation& invocation() { return invocation_; }
  /// Throws DeviceError if it leaves a CUDA error.
  void run(CallKind kind);

 private:
  static abi::Bytes serve(void* self, abi::Bytes message);
  void* find_memory(const abi::MemoryRequest& request);

  const TargetDefinition& target_;
  Tensors tensors_;
  cudaStream_t stream_;
  Allocate allocate_;
  Invocation invocation_;
  std::map<std::pair<std::string, std::uint64_t>, View> workspace_;
  std::string reply_;
};

}  // namespace twinstep::detail
