// Matrix products on cuBLAS.
#pragma once

#include "device.hpp"

namespace twinstep::plain {

/// Whether cuBLAS can address a view as a batch of matrices.
bool is_matrices(const detail::View& view);

/// c = alpha a b + beta c, unless cuBLAS takes no such dtypes, layouts or sizes. Returns whether it
/// did.
bool multiply(const detail::View& c, const detail::View& a, const detail::View& b, double beta,
              double alpha, DType precision, cudaStream_t stream);

}  // namespace twinstep::plain
