// Linear layers on cuBLASLt, with the bias, GELU and its gradient as epilogues.
#include "fused/kernels.hpp"

#include <cublasLt.h>

#include <stdexcept>

namespace fused {

using namespace twinstep;

namespace {

void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) throw std::runtime_error(cublasLtGetStatusName(status));
}

cublasLtHandle_t handle() {
  static const cublasLtHandle_t only = [] {
    cublasLtHandle_t made = nullptr;
    check(cublasLtCreate(&made));
    return made;
  }();
  return only;
}

/// out = epilogue(x w'), or x w if the weight is not `transposed`. All are row-major.
struct Product {
  const char* out;
  const char* x;
  bool transposed;
  cublasLtEpilogue_t epilogue;
  const char* bias;
  const char* auxiliary;
};

/// To cuBLASLt a row-major matrix is its transpose, so it is asked for w x' or w' x'.
void multiply(Step& s, const Product& product) {
  const std::int64_t rows = s.shape(product.out)[0], columns = s.shape(product.out)[1];
  const std::int64_t terms = s.shape(product.x)[1];
  const cudaDataType type = s.dtype() == bf16 ? CUDA_R_16BF : CUDA_R_32F;

  // These descriptors live on the stack, and need no destruction.
  cublasLtMatmulDescOpaque_t operation;
  check(cublasLtMatmulDescInit(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
    check(cublasLtMatmulDescSetAttribute(&operation, attribute, &value, sizeof value));
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, product.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(CUBLASLT_MATMUL_DESC_EPILOGUE, product.epilogue);
  if (product.bias != nullptr) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, s.tensor<void>(product.bias));
  if (product.auxiliary != nullptr) {
    set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, s.tensor<void>(product.auxiliary));
    set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, columns);
  }
  const auto layout_of = [&](const char* name) {
    const std::vector<std::int64_t> shape = s.shape(name);
    cublasLtMatrixLayoutOpaque_t layout;
    check(cublasLtMatrixLayoutInit(&layout, type, shape[1], shape[0], shape[1]));
    return layout;
  };
  auto weight = layout_of("weight"), x = layout_of(product.x), out = layout_of(product.out);

  // Small products gain nothing from a workspace. A split sum must stay in fp32.
  const std::uint64_t workspace = rows * columns * terms < (1 << 27) ? 0 : 32 << 20;
  const std::uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
  cublasLtMatmulPreferenceOpaque_t preference;
  check(cublasLtMatmulPreferenceInit(&preference));
  check(cublasLtMatmulPreferenceSetAttribute(&preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                             &workspace, sizeof workspace));
  check(cublasLtMatmulPreferenceSetAttribute(
      &preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &reductions, sizeof reductions));
  cublasLtMatmulHeuristicResult_t best;
  int found = 0;
  check(cublasLtMatmulAlgoGetHeuristic(handle(), &operation, &weight, &x, &out, &out, &preference,
                                       1, &best, &found));
  if (found == 0) s.decline("cuBLASLt has no algorithm for these sizes");

  const float one = 1, zero = 0;
  void* const result = s.tensor<void>(product.out);
  check(cublasLtMatmul(handle(), &operation, &one, s.tensor<void>("weight"), &weight,
                       s.tensor<void>(product.x), &x, &zero, result, &out, result, &out, &best.algo,
                       workspace > 0 ? s.workspace<char>("cublasLt", workspace) : nullptr,
                       workspace, s.stream()));
}

/// A layer's input and weight.
std::pair<Tensor, Tensor> declare_layer(Reference& r, std::string_view input) {
  const Dim rows = r.dim("R", 1, 128), in = r.dim("In", 8, 256), out = r.dim("Out", 8, 256);
  return {r.requires_grad(r.input(input, {rows, in})), r.param("weight", {out, in})};
}

Tensor declare_linear(Reference& r) {
  const auto [x, weight] = declare_layer(r, "x");
  return linear(x, weight, r.param("bias", {weight.size(0)}));
}

}  // namespace

TWINSTEP_REFERENCE(linear_layer, r) { r.output("y", declare_linear(r)); }

TWINSTEP_REFERENCE(linear_then_gelu, r) {
  const Tensor pre = declare_linear(r);
  r.output("pre", pre);
  r.output("y", gelu(pre, Approximate::tanh));
}

TWINSTEP_REFERENCE(gelu_then_linear, r) {
  const auto [pre, weight] = declare_layer(r, "pre");
  r.output("y", linear(gelu(pre, Approximate::tanh), weight));
}

TWINSTEP_KERNEL(linear_bias, "linear_layer")
    .dtypes({f32, bf16})
    .require("In % 8 == 0 && Out % 8 == 0")
    .rounds_only_outputs()
    .launch({"y", "x", "weight", "bias"}, [](Step& s) {
      multiply(s, {"y", "x", true, CUBLASLT_EPILOGUE_BIAS, "bias", nullptr});
    });

// The library does not say which tanh its GELU uses, so the contracts allow the hardware's.
TWINSTEP_KERNEL(linear_gelu, "linear_then_gelu")
    .dtypes({f32, bf16})
    .require("In % 8 == 0 && Out % 8 == 0")
    .fast_math()
    .launch({"y", "pre", "x", "weight", "bias"}, [](Step& s) {
      multiply(s, {"y", "x", true, CUBLASLT_EPILOGUE_GELU_AUX_BIAS, "bias", "pre"});
    });

TWINSTEP_KERNEL(gelu_linear_backward, vjp_of("gelu_then_linear"))
    .dtypes({f32, bf16})
    .require("In % 8 == 0 && Out % 8 == 0")
    .fast_math()
    .launch({"pre.grad", "y.grad", "pre", "weight"}, [](Step& s) {
      multiply(s, {"pre.grad", "y.grad", false, CUBLASLT_EPILOGUE_DGELU, nullptr, "pre"});
    });

}  // namespace fused
