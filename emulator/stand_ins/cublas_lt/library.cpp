// Handles, versions, layouts as matrices, and the transform between layouts.
#include "blas/routine.hpp"
#include "cublas_lt/descriptors.hpp"

using namespace twinstep;
using namespace twinstep::blas;
using namespace twinstep::cublas_lt;

/// A handle has no state.
struct cublasLtContext {};

void cublas_lt::require_handle(cublasLtHandle_t handle) {
  if (handle == nullptr) throw Failure{CUBLAS_STATUS_NOT_INITIALIZED, "the handle is null"};
}

Matrix cublas_lt::matrix_of(const char* name, const void* data, const Layout& layout,
                            cublasOperation_t op) {
  if (layout.order > CUBLASLT_ORDER_ROW) refuse("a tiled matrix order");
  if (layout.plane_offset != 0) refuse("complex numbers");
  require_at_least("a layout's number of rows", layout.rows, 0);
  require_at_least("a layout's number of columns", layout.columns, 0);
  require_at_least("a layout's batch count", layout.batch_count, 1);
  require(op <= CUBLAS_OP_C, "an operation is not CUBLAS_OP_N, _T or _C");
  // A row-major matrix is the transpose of a column-major one.
  Matrix matrix = column_major(name, data, layout.type,
                               layout.order == CUBLASLT_ORDER_ROW ? CUBLAS_OP_T : CUBLAS_OP_N,
                               layout.rows, layout.columns, layout.leading_dimension);
  matrix.pointer_array = layout.batch_mode != 0;
  if (!matrix.pointer_array && layout.batch_count > 1) matrix.batch_step = layout.batch_stride;
  return op == CUBLAS_OP_N ? matrix : transposed(matrix);
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  static cublasLtContext context;
  return library_call(__func__, [&] { output(handle) = &context; });
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return library_call(__func__, [&] {
    require_handle(handle);
    cudaDeviceSynchronize();
  });
}

const char* cublasLtGetStatusName(cublasStatus_t status) { return status_name(status); }
const char* cublasLtGetStatusString(cublasStatus_t status) { return status_description(status); }
size_t cublasLtGetVersion() { return CUBLAS_VERSION; }
size_t cublasLtGetCudartVersion() { return CUDART_VERSION; }

cublasStatus_t cublasLtGetProperty(libraryPropertyType part, int* value) {
  return library_call(__func__, [&] { output(value) = version_part(part); });
}

cublasStatus_t cublasLtMatrixTransform(cublasLtHandle_t handle,
                                       cublasLtMatrixTransformDesc_t description, const void* alpha,
                                       const void* a, cublasLtMatrixLayout_t a_layout,
                                       const void* beta, const void* b,
                                       cublasLtMatrixLayout_t b_layout, void* c,
                                       cublasLtMatrixLayout_t c_layout, cudaStream_t stream) {
  return library_call(__func__, [&] {
    require_handle(handle);
    const auto transform = unpack<TransformDescription>(description);
    if (transform.pointer_mode > CUBLASLT_POINTER_MODE_DEVICE) refuse("vectors of scale factors");
    const auto result_layout = unpack<Layout>(c_layout);
    const Matrix result = matrix_of("C", c, result_layout);
    if (result.pointer_array) decline("a batch must be strided");
    const auto factor = [&](const char* name, const void* pointer) {
      if (pointer == nullptr) return constant_of(0);
      return scalar_of(name, pointer, transform.scale_type,
                       transform.pointer_mode == CUBLASLT_POINTER_MODE_DEVICE);
    };
    const auto input = [&](const char* name, const void* data, cublasLtMatrixLayout_t layout,
                           cublasOperation_t op) {
      Matrix matrix =
          layout == nullptr ? result : matrix_of(name, data, unpack<Layout>(layout), op);
      if (layout == nullptr) matrix.constant = 0;
      require(matrix.rows == result.rows && matrix.columns == result.columns,
              "the shapes of op(A), op(B) and C differ");
      return matrix;
    };
    const Matrix first = input("A", a, a_layout, transform.op_a);
    const Matrix second = input("B", b, b_layout, transform.op_b);
    for (int i = 0; i < result_layout.batch_count; ++i) {
      add_matrices(stream, factor("alpha", alpha), member_of_batch(first, i), factor("beta", beta),
                   member_of_batch(second, i), member_of_batch(result, i), transform.scale_type);
    }
  });
}
