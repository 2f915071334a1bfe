// Handles and their modes, and the library's version.
#include "cublas/handle.hpp"

#include "stand_ins/handle_table.hpp"

using namespace twinstep;
using namespace twinstep::cublas;
using blas::output;
using blas::require;

namespace {

auto& handles() { return stand_ins::immortal<stand_ins::HandleTable<cublasHandle_t, Handle>>(); }

}  // namespace

Handle& cublas::find_handle(cublasHandle_t handle) {
  if (Handle* state = handles().find(handle)) return *state;
  throw blas::Failure{CUBLAS_STATUS_NOT_INITIALIZED, "the handle was destroyed or never created"};
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  return blas::library_call(__func__, [&] {
    cublasHandle_t& result = output(handle);
    result = handles().add({});
  });
}

/// It frees device memory of its own, which waits for the device.
cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  return call(__func__, handle, [&](Handle&) {
    handles().remove(handle);
    cudaDeviceSynchronize();
  });
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  return call(__func__, handle, [&](Handle& state) {
    state.stream = stream;
    state.workspace = {};
  });
}

cublasStatus_t cublasGetStream(cublasHandle_t handle, cudaStream_t* stream) {
  return call(__func__, handle, [&](Handle& state) { output(stream) = state.stream; });
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t bytes) {
  return call(__func__, handle, [&](Handle& state) {
    require(reinterpret_cast<std::uintptr_t>(workspace) % 256 == 0,
            "the workspace is not aligned to 256 bytes");
    state.workspace = {workspace, workspace == nullptr ? 0 : bytes};
  });
}

cublasStatus_t cublasSetPointerMode(cublasHandle_t handle, cublasPointerMode_t mode) {
  return call(__func__, handle, [&](Handle& state) {
    require(mode <= CUBLAS_POINTER_MODE_DEVICE, "the pointer mode is unknown");
    state.pointer_mode = mode;
  });
}

cublasStatus_t cublasGetPointerMode(cublasHandle_t handle, cublasPointerMode_t* mode) {
  return call(__func__, handle, [&](Handle& state) { output(mode) = state.pointer_mode; });
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return call(__func__, handle, [&](Handle& state) {
    require(static_cast<unsigned>(mode) < 2 * CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION,
            "the math mode is unknown");
    state.math_mode = mode;
  });
}

cublasStatus_t cublasGetMathMode(cublasHandle_t handle, cublasMath_t* mode) {
  return call(__func__, handle, [&](Handle& state) { output(mode) = state.math_mode; });
}

cublasStatus_t cublasSetAtomicsMode(cublasHandle_t handle, cublasAtomicsMode_t mode) {
  return call(__func__, handle, [&](Handle& state) {
    require(mode <= CUBLAS_ATOMICS_ALLOWED, "the atomics mode is unknown");
    state.atomics_mode = mode;
  });
}

cublasStatus_t cublasGetAtomicsMode(cublasHandle_t handle, cublasAtomicsMode_t* mode) {
  return call(__func__, handle, [&](Handle& state) { output(mode) = state.atomics_mode; });
}

cublasStatus_t cublasSetSmCountTarget(cublasHandle_t handle, int count) {
  return call(__func__, handle, [&](Handle& state) {
    blas::require_at_least("smCountTarget", count, 0);
    state.sm_count_target = count;
  });
}

cublasStatus_t cublasGetSmCountTarget(cublasHandle_t handle, int* count) {
  return call(__func__, handle, [&](Handle& state) { output(count) = state.sm_count_target; });
}

cublasStatus_t cublasGetVersion(cublasHandle_t /*handle*/, int* version) {
  return blas::library_call(__func__, [&] { output(version) = CUBLAS_VERSION; });
}

cublasStatus_t cublasGetProperty(libraryPropertyType part, int* value) {
  return blas::library_call(__func__, [&] { output(value) = blas::version_part(part); });
}

size_t cublasGetCudartVersion() { return CUDART_VERSION; }
const char* cublasGetStatusName(cublasStatus_t status) { return blas::status_name(status); }

const char* cublasGetStatusString(cublasStatus_t status) {
  return blas::status_description(status);
}
