// cublasLtMatmul, and choosing its algorithm.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "cublas_lt/plan.hpp"

using namespace twinstep::blas;
using namespace twinstep::cublas_lt;

namespace {

/// The widest load of a real algorithm.
constexpr std::uint32_t best_alignment = 16;

Layouts unpack_layouts(cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c,
                       cublasLtMatrixLayout_t d) {
  return {unpack<Layout>(a), unpack<Layout>(b), unpack<Layout>(c == nullptr ? d : c),
          unpack<Layout>(d)};
}

std::uint32_t alignment_of_steps(const Layout& layout) {
  const auto bytes = static_cast<std::int64_t>(size_of(layout.type));
  const std::int64_t steps =
      std::gcd(layout.leading_dimension, layout.batch_count > 1 ? layout.batch_stride : 0);
  return static_cast<std::uint32_t>(std::gcd<std::int64_t>(steps * bytes, best_alignment));
}

/// The heuristic never sees the pointers, so it relies on all the alignment that it was promised.
Algorithm best_algorithm(const Layouts& layouts, const Preference& preference) {
  Algorithm algorithm;
  const std::array each = {&layouts.a, &layouts.b, &layouts.c, &layouts.d};
  for (std::size_t i = 0; i < each.size(); ++i) {
    algorithm.alignments[i] = std::gcd(alignment_of_steps(*each[i]), preference.alignments[i]);
  }
  return algorithm;
}

cublasLtMatmulHeuristicResult_t result_for(const Algorithm& algorithm) {
  cublasLtMatmulHeuristicResult_t result = {};
  pack(algorithm, &result.algo);
  result.wavesCount = 1;
  return result;
}

void require_alignment(const Algorithm& algorithm, const Matmul& matmul) {
  const std::array each = {&matmul.a, &matmul.b, &matmul.c, &matmul.d};
  for (std::size_t i = 0; i < each.size(); ++i) {
    const auto address = reinterpret_cast<std::uintptr_t>(each[i]->data);
    if (each[i]->pointer_array || address % algorithm.alignments[i] == 0) continue;
    decline(
        fmt::format("the algorithm needs {0} aligned to {1} bytes; tell the heuristic its real "
                    "alignment with CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_{0}_BYTES",
                    each[i]->name, algorithm.alignments[i]));
  }
}

void set_factors(const MatmulDescription& description, const void* alpha, const void* beta,
                 Matmul& matmul) {
  const cublasLtPointerMode_t mode = description.pointer_mode;
  const bool beta_on_device =
      mode == CUBLASLT_POINTER_MODE_DEVICE || mode == CUBLASLT_POINTER_MODE_DEVICE_VECTOR;
  matmul.alpha =
      scalar_of("alpha", alpha, description.scale_type, mode != CUBLASLT_POINTER_MODE_HOST);
  matmul.beta = mode == CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_ZERO
                    ? constant_of(0)
                    : scalar_of("beta", beta, description.scale_type, beta_on_device);
  if (mode >= CUBLASLT_POINTER_MODE_DEVICE_VECTOR) matmul.alpha.rows = matmul.d.rows;
  if (mode == CUBLASLT_POINTER_MODE_DEVICE_VECTOR) matmul.beta.rows = matmul.d.rows;
  if (mode == CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_HOST) {
    matmul.alpha.batch_step = description.alpha_batch_stride;
  }
}

}  // namespace

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t opaque,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  return library_call(__func__, [&] {
    require_handle(handle);
    const auto description = unpack<MatmulDescription>(opaque);
    Matmul matmul =
        plan_matmul(description, unpack_layouts(a_layout, b_layout, c_layout, d_layout));
    matmul.a.data = a;
    matmul.b.data = b;
    matmul.c.data = c;
    matmul.d.data = d;
    set_factors(description, alpha, beta, matmul);
    for (const Matrix* matrix :
         {&matmul.a, &matmul.b, &matmul.d, &matmul.bias, &matmul.auxiliary}) {
      if (matrix->empty() || matrix->data != nullptr) continue;
      throw Failure{CUBLAS_STATUS_INVALID_VALUE, fmt::format("{} is null", matrix->name)};
    }
    require(c != nullptr || matmul.beta.constant.value_or(0) == 0, "C is null, but beta is not 0");
    if (algorithm != nullptr) require_alignment(unpack<Algorithm>(algorithm), matmul);
    require(workspace != nullptr || workspace_bytes == 0, "the workspace is null, but has a size");
    require(reinterpret_cast<std::uintptr_t>(workspace) % 256 == 0,
            "the workspace is not aligned to 256 bytes");
    matmul.workspace = {workspace, workspace_bytes};
    run_matmul(stream, matmul);
  });
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t description,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* count) {
  return library_call(__func__, [&] {
    require_handle(handle);
    output(count) = 0;
    require_at_least("requestedAlgoCount", wanted, 1);
    const Layouts layouts = unpack_layouts(a, b, c, d);
    plan_matmul(unpack<MatmulDescription>(description), layouts);
    output(results) = result_for(best_algorithm(layouts, unpack<Preference>(preference)));
    for (int i = 1; i < wanted; ++i) results[i].state = CUBLAS_STATUS_NOT_INITIALIZED;
    *count = 1;
  });
}

cublasStatus_t cublasLtMatmulAlgoCheck(cublasLtHandle_t handle, cublasLtMatmulDesc_t description,
                                       cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                       cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                       const cublasLtMatmulAlgo_t* algorithm,
                                       cublasLtMatmulHeuristicResult_t* result) {
  return library_call(__func__, [&] {
    require_handle(handle);
    plan_matmul(unpack<MatmulDescription>(description), unpack_layouts(a, b, c, d));
    const auto checked = unpack<Algorithm>(algorithm);
    if (checked.splits > 1) decline("the algorithm does not split K");
    output(result) = result_for(checked);
  });
}

cublasStatus_t cublasLtMatmulAlgoGetIds(cublasLtHandle_t handle, cublasComputeType_t compute,
                                        cudaDataType_t /*scale*/, cudaDataType_t a,
                                        cudaDataType_t b, cudaDataType_t /*c*/, cudaDataType_t d,
                                        int wanted, int* ids, int* count) {
  return library_call(__func__, [&] {
    require_handle(handle);
    output(count) = 0;
    require_at_least("requestedAlgoCount", wanted, 1);
    choose_precision(compute, a, b, d);
    output(ids) = static_cast<int>(Algorithm().id);
    *count = 1;
  });
}

cublasStatus_t cublasLtMatmulAlgoInit(cublasLtHandle_t handle, cublasComputeType_t compute,
                                      cudaDataType_t /*scale*/, cudaDataType_t a, cudaDataType_t b,
                                      cudaDataType_t /*c*/, cudaDataType_t d, int id,
                                      cublasLtMatmulAlgo_t* algorithm) {
  return library_call(__func__, [&] {
    require_handle(handle);
    require_at_least("algoId", id, 0);
    choose_precision(compute, a, b, d);
    pack(Algorithm{.id = static_cast<std::uint32_t>(id)}, algorithm);
  });
}
