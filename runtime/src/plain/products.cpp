#include "plain/products.hpp"

#include <core/text.hpp>

#include <cublas_v2.h>

namespace twinstep::plain {
namespace {

using detail::View;

void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw detail::DeviceError(text("cuBLAS failed: {}", cublasGetStatusName(status)));
}

/// Never destroyed, since the CUDA runtime may be gone by the time that a thread ends.
cublasHandle_t handle_on(cudaStream_t stream) {
  thread_local std::map<int, cublasHandle_t> handles;
  int device = 0;
  detail::check(cudaGetDevice(&device), "finding the device");
  cublasHandle_t& handle = handles[device];
  if (handle == nullptr) {
    check(cublasCreate(&handle));
    // Otherwise a split sum may be combined in the 16-bit type of the result.
    check(cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
  }
  check(cublasSetStream(handle, stream));
  return handle;
}

struct Matrices {
  void* first;
  cudaDataType type;
  bool by_rows;
  int step = 0;  ///< Between its rows, or else between its columns.
  std::int64_t batch_step = 0;
};

std::optional<Matrices> as_matrices(const View& view) {
  const DType dtype = view.dtype();
  if (view.first() == nullptr || (dtype != f32 && element_size(dtype) != 2)) return {};
  const std::size_t rows = view.shape.size() - 2;
  const std::size_t columns = rows + 1;
  const auto step_between = [&](std::size_t outer, std::size_t inner) -> std::int64_t {
    const std::int64_t step = view.shape[outer] == 1 ? view.shape[inner] : view.strides[outer];
    const bool fits =
        (view.shape[inner] == 1 || view.strides[inner] == 1) && step >= view.shape[inner];
    return fits && step <= INT32_MAX ? step : 0;
  };
  Matrices matrices{view.first(),
                    dtype == f32   ? CUDA_R_32F
                    : dtype == f16 ? CUDA_R_16F
                                   : CUDA_R_16BF,
                    step_between(rows, columns) != 0};
  matrices.step = static_cast<int>(matrices.by_rows ? step_between(rows, columns)
                                                    : step_between(columns, rows));
  std::int64_t members = 1;
  for (std::size_t axis = rows; axis-- > 0; members *= view.shape[axis]) {
    if (members == 1) matrices.batch_step = view.strides[axis];
    if (view.shape[axis] != 1 && view.strides[axis] != members * matrices.batch_step) return {};
  }
  return matrices.step != 0 ? std::optional(matrices) : std::nullopt;
}

}  // namespace

bool is_matrices(const View& view) { return as_matrices(view).has_value(); }

bool multiply(const View& c, const View& a, const View& b, double beta, double alpha,
              DType precision, cudaStream_t stream) {
  const std::optional<Matrices> out = as_matrices(c);
  const std::optional<Matrices> left = as_matrices(a);
  const std::optional<Matrices> right = as_matrices(b);
  if (!out || !left || !right || a.span_bytes() == 0 || c.span_bytes() == 0 ||
      left->type != right->type || (out->type != left->type && out->type != CUDA_R_32F))
    return false;
  // To cuBLAS a row-major matrix is its transpose, so for such a c it is asked for b' a'.
  const Matrices& first = out->by_rows ? *right : *left;
  const Matrices& second = out->by_rows ? *left : *right;
  const auto operation = [&](const Matrices& each) {
    return each.by_rows == out->by_rows ? CUBLAS_OP_N : CUBLAS_OP_T;
  };
  const auto rows = static_cast<int>(c.shape.end()[-2]);
  const auto columns = static_cast<int>(c.shape.back());
  const float factors[] = {static_cast<float>(alpha), static_cast<float>(beta)};
  check(cublasGemmStridedBatchedEx(
      handle_on(stream), operation(first), operation(second), out->by_rows ? columns : rows,
      out->by_rows ? rows : columns, static_cast<int>(a.shape.back()), &factors[0], first.first,
      first.type, first.step, first.batch_step, second.first, second.type, second.step,
      second.batch_step, &factors[1], out->first, out->type, out->step, out->batch_step,
      static_cast<int>(element_count(c.shape) / rows / columns),
      precision == tf32 && left->type == CUDA_R_32F ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                    : CUBLAS_COMPUTE_32F,
      CUBLAS_GEMM_DEFAULT));
  return true;
}

}  // namespace twinstep::plain
