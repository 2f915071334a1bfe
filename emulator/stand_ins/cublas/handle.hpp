// A cuBLAS handle's state, and the frame of the calls that take one.
#pragma once

#include <cublas_v2.h>

#include "blas/matmul.hpp"
#include "blas/status.hpp"

namespace twinstep::cublas {

struct Handle {
  cudaStream_t stream = nullptr;
  cublasPointerMode_t pointer_mode = CUBLAS_POINTER_MODE_HOST;
  cublasMath_t math_mode = CUBLAS_DEFAULT_MATH;
  cublasAtomicsMode_t atomics_mode = CUBLAS_ATOMICS_NOT_ALLOWED;
  int sm_count_target = 0;
  blas::Workspace workspace;

  bool scalars_on_device() const { return pointer_mode == CUBLAS_POINTER_MODE_DEVICE; }
  blas::Matrix scalar(const char* name, const void* pointer, cudaDataType type) const {
    return blas::scalar_of(name, pointer, type, scalars_on_device());
  }
};

/// Fails with `CUBLAS_STATUS_NOT_INITIALIZED`.
Handle& find_handle(cublasHandle_t handle);

/// Runs `routine(state, arguments...)` as the function `name`.
template <typename Routine, typename... Arguments>
cublasStatus_t call(const char* name, cublasHandle_t handle, Routine routine,
                    const Arguments&... arguments) {
  return blas::library_call(name, [&] { routine(find_handle(handle), arguments...); });
}

}  // namespace twinstep::cublas
