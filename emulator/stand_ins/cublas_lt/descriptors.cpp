// Creating descriptors, and getting and setting their attributes.
#include "cublas_lt/descriptors.hpp"

#include <fmt/core.h>

#include <span>

using namespace twinstep::blas;
using namespace twinstep::cublas_lt;

namespace {

using Bytes = std::span<std::byte>;

template <typename Field>
Bytes bytes_of(Field& field) {
  return std::as_writable_bytes(std::span(&field, 1));
}

[[noreturn]] void refuse_attribute(int attribute) {
  refuse(fmt::format("attribute {}", attribute));
}

// Attributes that CUDA 12.0 does not name.
constexpr int batch_mode_attribute = 8;
constexpr int first_scale_mode_attribute = 31;

Bytes field_of(Layout& layout, int attribute) {
  switch (attribute) {
    case CUBLASLT_MATRIX_LAYOUT_TYPE: return bytes_of(layout.type);
    case CUBLASLT_MATRIX_LAYOUT_ORDER: return bytes_of(layout.order);
    case CUBLASLT_MATRIX_LAYOUT_ROWS: return bytes_of(layout.rows);
    case CUBLASLT_MATRIX_LAYOUT_COLS: return bytes_of(layout.columns);
    case CUBLASLT_MATRIX_LAYOUT_LD: return bytes_of(layout.leading_dimension);
    case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT: return bytes_of(layout.batch_count);
    case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET: return bytes_of(layout.batch_stride);
    case CUBLASLT_MATRIX_LAYOUT_PLANE_OFFSET: return bytes_of(layout.plane_offset);
    case batch_mode_attribute: return bytes_of(layout.batch_mode);
    default: refuse_attribute(attribute);
  }
}

Bytes field_of(MatmulDescription& matmul, int attribute) {
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_COMPUTE_TYPE: return bytes_of(matmul.compute_type);
    case CUBLASLT_MATMUL_DESC_SCALE_TYPE: return bytes_of(matmul.scale_type);
    case CUBLASLT_MATMUL_DESC_POINTER_MODE: return bytes_of(matmul.pointer_mode);
    case CUBLASLT_MATMUL_DESC_TRANSA: return bytes_of(matmul.op_a);
    case CUBLASLT_MATMUL_DESC_TRANSB: return bytes_of(matmul.op_b);
    case CUBLASLT_MATMUL_DESC_TRANSC: return bytes_of(matmul.op_c);
    case CUBLASLT_MATMUL_DESC_FILL_MODE: return bytes_of(matmul.fill_mode);
    case CUBLASLT_MATMUL_DESC_EPILOGUE: return bytes_of(matmul.epilogue);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return bytes_of(matmul.bias);
    case CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE: return bytes_of(matmul.bias_batch_stride);
    case CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE: return bytes_of(matmul.bias_type);
    case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER: return bytes_of(matmul.auxiliary);
    case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD: return bytes_of(matmul.auxiliary_leading_dimension);
    case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE:
      return bytes_of(matmul.auxiliary_batch_stride);
    case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_DATA_TYPE: return bytes_of(matmul.auxiliary_type);
    case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_SCALE_POINTER: return bytes_of(matmul.auxiliary_scale);
    case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_AMAX_POINTER: return bytes_of(matmul.auxiliary_maximum);
    case CUBLASLT_MATMUL_DESC_ALPHA_VECTOR_BATCH_STRIDE: return bytes_of(matmul.alpha_batch_stride);
    case CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET: return bytes_of(matmul.sm_count_target);
    case CUBLASLT_MATMUL_DESC_A_SCALE_POINTER: return bytes_of(matmul.a_scale);
    case CUBLASLT_MATMUL_DESC_B_SCALE_POINTER: return bytes_of(matmul.b_scale);
    case CUBLASLT_MATMUL_DESC_C_SCALE_POINTER: return bytes_of(matmul.c_scale);
    case CUBLASLT_MATMUL_DESC_D_SCALE_POINTER: return bytes_of(matmul.d_scale);
    case CUBLASLT_MATMUL_DESC_AMAX_D_POINTER: return bytes_of(matmul.d_maximum);
    case CUBLASLT_MATMUL_DESC_FAST_ACCUM: return bytes_of(matmul.fast_accumulation);
    default:
      const auto mode = static_cast<std::size_t>(attribute - first_scale_mode_attribute);
      if (mode >= std::size(matmul.scale_modes)) refuse_attribute(attribute);
      return bytes_of(matmul.scale_modes[mode]);
  }
}

Bytes field_of(Preference& preference, int attribute) {
  switch (attribute) {
    case CUBLASLT_MATMUL_PREF_SEARCH_MODE: return bytes_of(preference.search_mode);
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return bytes_of(preference.workspace_bytes);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK: return bytes_of(preference.reduction_schemes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES: return bytes_of(preference.alignments[0]);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES: return bytes_of(preference.alignments[1]);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES: return bytes_of(preference.alignments[2]);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES: return bytes_of(preference.alignments[3]);
    case CUBLASLT_MATMUL_PREF_MAX_WAVES_COUNT: return bytes_of(preference.waves);
    case CUBLASLT_MATMUL_PREF_IMPL_MASK: return bytes_of(preference.implementations);
    default: refuse_attribute(attribute);
  }
}

Bytes field_of(TransformDescription& transform, int attribute) {
  switch (attribute) {
    case CUBLASLT_MATRIX_TRANSFORM_DESC_SCALE_TYPE: return bytes_of(transform.scale_type);
    case CUBLASLT_MATRIX_TRANSFORM_DESC_POINTER_MODE: return bytes_of(transform.pointer_mode);
    case CUBLASLT_MATRIX_TRANSFORM_DESC_TRANSA: return bytes_of(transform.op_a);
    case CUBLASLT_MATRIX_TRANSFORM_DESC_TRANSB: return bytes_of(transform.op_b);
    default: refuse_attribute(attribute);
  }
}

Bytes field_of(Algorithm& algorithm, int attribute) {
  switch (attribute) {
    case CUBLASLT_ALGO_CONFIG_ID: return bytes_of(algorithm.id);
    case CUBLASLT_ALGO_CONFIG_TILE_ID: return bytes_of(algorithm.tile);
    case CUBLASLT_ALGO_CONFIG_SPLITK_NUM: return bytes_of(algorithm.splits);
    case CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME: return bytes_of(algorithm.reduction_scheme);
    case CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING: return bytes_of(algorithm.swizzling);
    case CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION: return bytes_of(algorithm.custom_option);
    case CUBLASLT_ALGO_CONFIG_STAGES_ID: return bytes_of(algorithm.stages);
    case CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID: return bytes_of(algorithm.inner_shape);
    case CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID: return bytes_of(algorithm.cluster_shape);
    default: refuse_attribute(attribute);
  }
}

void require_size(int attribute, const void* buffer, std::size_t given, std::size_t needed) {
  require(buffer != nullptr, "the attribute's buffer is null");
  if (given == needed) return;
  throw Failure{CUBLAS_STATUS_INVALID_VALUE,
                fmt::format("attribute {} has {} bytes, not {}", attribute, needed, given)};
}

template <typename Descriptor>
cublasStatus_t set(const char* name, typename Descriptor::Opaque* opaque, int attribute,
                   const void* buffer, std::size_t bytes) {
  return library_call(name, [&] {
    auto descriptor = unpack<Descriptor>(opaque);
    const Bytes field = field_of(descriptor, attribute);
    require_size(attribute, buffer, bytes, field.size());
    std::memcpy(field.data(), buffer, bytes);
    pack(descriptor, opaque);
  });
}

/// With no room given, it tells how much is needed.
template <typename Descriptor>
cublasStatus_t get(const char* name, const typename Descriptor::Opaque* opaque, int attribute,
                   void* buffer, std::size_t bytes, std::size_t* written) {
  return library_call(name, [&] {
    auto descriptor = unpack<Descriptor>(opaque);
    const Bytes field = field_of(descriptor, attribute);
    if (bytes != 0) {
      require_size(attribute, buffer, bytes, field.size());
      std::memcpy(buffer, field.data(), bytes);
    }
    if (bytes == 0 || written != nullptr) output(written) = field.size();
  });
}

template <typename Descriptor>
cublasStatus_t initialise(const char* name, typename Descriptor::Opaque* opaque, std::size_t bytes,
                          const Descriptor& descriptor) {
  if (bytes < sizeof(descriptor)) return CUBLAS_STATUS_ALLOC_FAILED;
  return library_call(name, [&] { pack(descriptor, opaque); });
}

template <typename Descriptor>
cublasStatus_t create(const char* name, typename Descriptor::Opaque** opaque,
                      const Descriptor& descriptor) {
  return library_call(name, [&] {
    auto*& created = output(opaque);
    created = new typename Descriptor::Opaque;
    pack(descriptor, created);
  });
}

Layout layout_of(cudaDataType type, std::uint64_t rows, std::uint64_t columns, std::int64_t step) {
  return {.type = type,
          .rows = static_cast<std::int64_t>(rows),
          .columns = static_cast<std::int64_t>(columns),
          .leading_dimension = step};
}

}  // namespace

#define ATTRIBUTES(prefix, Descriptor, Attribute)                                      \
  cublasStatus_t prefix##SetAttribute(Descriptor::Opaque* opaque, Attribute attribute, \
                                      const void* buffer, size_t bytes) {              \
    return set<Descriptor>(__func__, opaque, attribute, buffer, bytes);                \
  }                                                                                    \
  cublasStatus_t prefix##GetAttribute(Descriptor::Opaque* opaque, Attribute attribute, \
                                      void* buffer, size_t bytes, size_t* written) {   \
    return get<Descriptor>(__func__, opaque, attribute, buffer, bytes, written);       \
  }                                                                                    \
  cublasStatus_t prefix##Destroy(Descriptor::Opaque* opaque) {                         \
    delete opaque;                                                                     \
    return CUBLAS_STATUS_SUCCESS;                                                      \
  }

ATTRIBUTES(cublasLtMatrixLayout, Layout, cublasLtMatrixLayoutAttribute_t)
ATTRIBUTES(cublasLtMatmulDesc, MatmulDescription, cublasLtMatmulDescAttributes_t)
ATTRIBUTES(cublasLtMatmulPreference, Preference, cublasLtMatmulPreferenceAttributes_t)
ATTRIBUTES(cublasLtMatrixTransformDesc, TransformDescription,
           cublasLtMatrixTransformDescAttributes_t)

cublasStatus_t cublasLtMatmulAlgoConfigSetAttribute(cublasLtMatmulAlgo_t* algorithm,
                                                    cublasLtMatmulAlgoConfigAttributes_t attribute,
                                                    const void* buffer, size_t bytes) {
  return set<Algorithm>(__func__, algorithm, attribute, buffer, bytes);
}

cublasStatus_t cublasLtMatmulAlgoConfigGetAttribute(const cublasLtMatmulAlgo_t* algorithm,
                                                    cublasLtMatmulAlgoConfigAttributes_t attribute,
                                                    void* buffer, size_t bytes, size_t* written) {
  return get<Algorithm>(__func__, algorithm, attribute, buffer, bytes, written);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t step) {
  return create(__func__, layout, layout_of(type, rows, columns, step));
}

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t layout, size_t bytes,
                                                 cudaDataType type, uint64_t rows, uint64_t columns,
                                                 int64_t step) {
  return initialise(__func__, layout, bytes, layout_of(type, rows, columns, step));
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* matmul, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  return create(__func__, matmul, MatmulDescription{.compute_type = compute, .scale_type = scale});
}

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t matmul, size_t bytes,
                                               cublasComputeType_t compute, cudaDataType_t scale) {
  return initialise(__func__, matmul, bytes,
                    MatmulDescription{.compute_type = compute, .scale_type = scale});
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return create(__func__, preference, Preference{});
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t preference,
                                                     size_t bytes) {
  return initialise(__func__, preference, bytes, Preference{});
}

cublasStatus_t cublasLtMatrixTransformDescCreate(cublasLtMatrixTransformDesc_t* transform,
                                                 cudaDataType scale) {
  return create(__func__, transform, TransformDescription{.scale_type = scale});
}

cublasStatus_t cublasLtMatrixTransformDescInit_internal(cublasLtMatrixTransformDesc_t transform,
                                                        size_t bytes, cudaDataType scale) {
  return initialise(__func__, transform, bytes, TransformDescription{.scale_type = scale});
}
