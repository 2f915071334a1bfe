// cuBLAS in each of its precisions. A probe's three operands are the matrices A, B and C.
#include <cublas_v2.h>

#include <memory>

#include "device_buffer.hpp"

namespace twinstep::probe {
namespace {

/// A, B and C each have at most as many words as there are samples.
constexpr int m = 32;
constexpr int n = 24;
constexpr int k = 20;
static_assert(m * n == samples);

struct Gemm {
  const char* name;
  Format format;
  cudaDataType type;
  cublasComputeType_t compute;
  double sum_place;     ///< The last place of the running sum, relative to it.
  double result_place;  ///< The same for the stored result.
};

constexpr Gemm gemms[] = {
    {"fp32", Format::f32, CUDA_R_32F, CUBLAS_COMPUTE_32F, 0x1p-24, 0x1p-23},
    {"tf32", Format::tf32, CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32, 0x1p-23, 0x1p-23},
    {"fp16", Format::f16, CUDA_R_16F, CUBLAS_COMPUTE_32F, 0x1p-23, 0x1p-10},
    {"bf16", Format::bf16, CUDA_R_16BF, CUBLAS_COMPUTE_32F, 0x1p-23, 0x1p-7},
    {"fp64", Format::f64, CUDA_R_64F, CUBLAS_COMPUTE_64F, 0x1p-53, 0x1p-52},
};

constexpr cublasOperation_t operations[] = {CUBLAS_OP_N, CUBLAS_OP_T};

Words run_gemms(const Words& inputs) {
  cublasHandle_t handle = nullptr;
  check(cublasCreate(&handle), "cublasCreate");
  const std::unique_ptr<cublasContext, decltype(&cublasDestroy)> owner(handle, cublasDestroy);
  check(cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
        "cublasSetMathMode");
  const float single_one = 1;
  const double double_one = 1;
  Words results;
  auto next = inputs.begin();
  for (const Gemm& gemm : gemms) {
    const void* one = gemm.type == CUDA_R_64F ? static_cast<const void*>(&double_one) : &single_one;
    for (const cublasOperation_t op : operations) {
      const DeviceBuffer factors(Words(next, next + 2 * samples));
      const DeviceBuffer c(Words(next + 2 * samples, next + 3 * samples));
      next += operands * samples;
      check(cublasGemmEx(handle, op, CUBLAS_OP_N, m, n, k, one, factors.data(), gemm.type,
                         op == CUBLAS_OP_N ? m : k, factors.data() + samples, gemm.type, k, one,
                         c.data(), gemm.type, m, gemm.compute, CUBLAS_GEMM_DEFAULT),
            "cublasGemmEx");
      const Words words = c.read("cublasGemmEx");
      results.insert(results.end(), words.begin(), words.end());
    }
  }
  return results;
}

}  // namespace

Family gemm_family() {
  Family family{"cuBLAS", 80, {}, run_gemms};
  for (const Gemm& gemm : gemms) {
    for (const cublasOperation_t op : operations) {
      // Each of the terms, all below 1, may lose a last place of the sum on each device.
      const Rule rule = {gemm.format, gemm.result_place, 2.0 * (k + 1) * (k + 1) * gemm.sum_place};
      family.probes.push_back(
          {std::string("cublasGemmEx ") + gemm.name + (op == CUBLAS_OP_N ? " NN" : " TN"),
           {gemm.format, Range::unit},
           rule});
    }
  }
  return family;
}

}  // namespace twinstep::probe
