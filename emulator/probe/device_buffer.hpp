#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "probes.hpp"

namespace twinstep::probe {

/// Words on the device.
class DeviceBuffer {
 public:
  explicit DeviceBuffer(const Words& words) : size_(words.size()) {
    void* data = nullptr;
    check(cudaMalloc(&data, bytes()), "cudaMalloc");
    data_.reset(data);
    check(cudaMemcpy(data, words.data(), bytes(), cudaMemcpyHostToDevice), "cudaMemcpy");
  }

  std::uint64_t* data() const { return static_cast<std::uint64_t*>(data_.get()); }

  /// `work` names what made the words, in case it has failed.
  Words read(const char* work) const {
    Words words(size_);
    check(cudaPeekAtLastError(), work);
    check(cudaMemcpy(words.data(), data(), bytes(), cudaMemcpyDeviceToHost), work);
    return words;
  }

 private:
  struct Free {
    void operator()(void* data) const { cudaFree(data); }
  };

  std::size_t bytes() const { return size_ * sizeof(std::uint64_t); }

  std::size_t size_;
  std::unique_ptr<void, Free> data_;
};

}  // namespace twinstep::probe
