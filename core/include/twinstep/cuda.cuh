// Conveniences for targets written in CUDA.
#pragma once

#include <twinstep/dtype.hpp>

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

namespace twinstep {

/// Calls `body` with a zero of the type that stores a precision:
/// `dispatch(s.dtype(), [&](auto zero) { using T = decltype(zero); ... })`.
template <class Body>
void dispatch(DType precision, Body&& body) {
  if (precision == f16) {
    body(__half{});
  } else if (precision == bf16) {
    body(__nv_bfloat16{});
  } else {
    body(0.0f);
  }
}

}  // namespace twinstep
