// Causal attention from batched tensor-core GEMMs around a softmax kernel that works in place.
// LINK: cublas
#include <cublas_v2.h>

#include "checking.cuh"

using Stored = __nv_bfloat16;
constexpr int heads = 3, length = 24, depth = 16;

__global__ void causal_softmax(Stored* scores) {
  Stored* row = scores + blockIdx.x * length;
  const bool visible = threadIdx.x <= blockIdx.x % length;
  const float weight = visible ? expf(row[threadIdx.x]) : 0;
  const float total = warp_sum(weight);
  if (threadIdx.x < length) row[threadIdx.x] = weight / total;
}

int main() {
  const int n = heads * length * depth;
  const auto q = random_values<Stored>(n), k = random_values<Stored>(n),
             v = random_values<Stored>(n);
  DeviceArray<Stored> device_q(q), device_k(k), device_v(v), scores(heads * length * length),
      out(n);
  cublasHandle_t handle;
  CHECK(cublasCreate(&handle));
  const float scale = 0.25f, one = 1, zero = 0;
  const cudaDataType type = CUDA_R_16BF;
  CHECK(cublasGemmStridedBatchedEx(handle, CUBLAS_OP_T, CUBLAS_OP_N, length, length, depth, &scale,
                                   device_k, type, depth, length * depth, device_q, type, depth,
                                   length * depth, &zero, scores, type, length, length * length,
                                   heads, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  causal_softmax<<<heads * length, 32>>>(scores);
  CHECK(cublasGemmStridedBatchedEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, depth, length, length, &one,
                                   device_v, type, depth, length * depth, scores, type, length,
                                   length * length, &zero, out, type, depth, length * depth, heads,
                                   CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  std::vector<double> expected(n);
  for (int row = 0; row < heads * length; ++row) {
    double total = 0;
    for (int key = row / length * length; key <= row; ++key) {
      double score = 0;
      for (int d = 0; d < depth; ++d)
        score += float(q[row * depth + d]) * float(k[key * depth + d]);
      total += std::exp(score * scale);
      for (int d = 0; d < depth; ++d) {
        expected[row * depth + d] += std::exp(score * scale) * float(v[key * depth + d]);
      }
    }
    for (int d = 0; d < depth; ++d) expected[row * depth + d] /= total;
  }
  expect_near("out", out.to_host(), expected, 1e-2);
  CHECK(cublasDestroy(handle));
}
