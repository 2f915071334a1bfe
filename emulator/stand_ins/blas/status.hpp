// The frame around every cuBLAS and cuBLASLt call: locking, and how failures are told.
#pragma once

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>
#include <string>

#include "emulator/streams.hpp"

namespace twinstep::blas {

/// Ends the current call, which returns `status` and prints `reason`, if any, on stderr.
struct Failure {
  cublasStatus_t status;
  std::string reason = {};
};

/// Fails with `CUBLAS_STATUS_INVALID_VALUE`.
void require(bool condition, const char* reason);
void require_at_least(const char* name, std::int64_t value, std::int64_t least);

/// For what the real library does not support either.
[[noreturn]] void decline(std::string reason);

/// For what only the emulator lacks: that is reported, as well as failing the call.
[[noreturn]] void refuse(const std::string& feature);

template <typename T>
T& output(T* pointer) {
  if (pointer == nullptr) throw Failure{CUBLAS_STATUS_INVALID_VALUE, "a pointer argument is null"};
  return *pointer;
}

/// Runs `body` as the function `name`, under the library's lock.
cublasStatus_t library_call(const char* name, const std::function<void()>& body);

/// The function being run, as the manual spells it.
std::string current_call();

/// Enqueues or captures `work`. Fails with `CUBLAS_STATUS_EXECUTION_FAILED`.
void submit(cudaStream_t stream, std::function<void(emulator::Stream)> work);

const char* status_name(cublasStatus_t status);
const char* status_description(cublasStatus_t status);
int version_part(libraryPropertyType part);

}  // namespace twinstep::blas
