// Fits a linear model by gradient descent, with cuBLAS and a kernel in one captured step.
// LINK: cublas
#include <cublas_v2.h>

#include "checking.cuh"

constexpr int samples = 48, features = 6, outputs = 4;

__global__ void subtract(float* predictions, const float* targets) {
  predictions[threadIdx.x] -= targets[threadIdx.x];
}

int main() {
  const auto x = random_values(samples * features), truth = random_values(features * outputs);
  const auto exact = host_matmul(x, truth, samples, outputs, features);
  DeviceArray<float> device_x(x), targets(std::vector<float>(exact.begin(), exact.end()));
  DeviceArray<float> weights(truth.size()), errors(exact.size()), gradient(truth.size());
  weights.zero();
  cudaStream_t stream;
  cublasHandle_t handle;
  CHECK(cudaStreamCreate(&stream));
  CHECK(cublasCreate(&handle));
  CHECK(cublasSetStream(handle, stream));

  const float one = 1, zero = 0, rate = -0.04f;
  cudaGraph_t graph;
  cudaGraphExec_t step;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CHECK(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, outputs, samples, features, &one, weights,
                    outputs, device_x, features, &zero, errors, outputs));
  subtract<<<1, samples * outputs, 0, stream>>>(errors, targets);
  CHECK(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_T, outputs, features, samples, &one, errors,
                    outputs, device_x, features, &zero, gradient, outputs));
  CHECK(cublasSaxpy(handle, features * outputs, &rate, gradient, 1, weights, 1));
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&step, graph));
  for (int i = 0; i < 60; ++i) CHECK(cudaGraphLaunch(step, stream));

  float residual = 1;
  CHECK(cublasSnrm2(handle, samples * outputs, errors, 1, &residual));
  EXPECT(residual < 1e-4f);
  expect_near("weights", weights.to_host(), {truth.begin(), truth.end()}, 1e-5);
  CHECK(cublasDestroy(handle));
}
