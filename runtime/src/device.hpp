// Memory, copies and errors of the current device.
#pragma once

#include "view.hpp"

#include <cuda_runtime_api.h>

#include <stdexcept>

namespace twinstep::detail {

class DeviceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Throws DeviceError.
void check(cudaError_t status, std::string_view what);

/// Gives a root memory. It comes from a pool and goes back there, both in the stream's order.
View with_memory(View root, cudaStream_t stream);

/// Both wait for the stream.
Array download(const View& view, cudaStream_t stream);
void upload(const View& dense_view, const Array& values, cudaStream_t stream);

}  // namespace twinstep::detail
