// A two-layer perceptron whose bias, GELU and gradients are all cuBLASLt epilogues. The gradient
// must predict how the loss changes along a random direction.
// LINK: cublasLt
#include <cublasLt.h>

#include "checking.cuh"

constexpr int batch = 12, in = 10, hidden = 16, out = 6;
constexpr int w1 = 0, b1 = w1 + hidden * in, w2 = b1 + hidden, parameter_count = w2 + out * hidden;

class Matmul {
 public:
  Matmul() { CHECK(cublasLtCreate(&handle_)); }

  /// Column-major `d` [m, n] = op(a) [m, k] * op(b) [k, n].
  void operator()(float* d, const float* a, cublasOperation_t op_a, const float* b,
                  cublasOperation_t op_b, int m, int n, int k,
                  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT, float* bias = nullptr,
                  float* auxiliary = nullptr) {
    cublasLtMatmulDesc_t matmul;
    CHECK(cublasLtMatmulDescCreate(&matmul, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
      CHECK(cublasLtMatmulDescSetAttribute(matmul, attribute, &value, sizeof(value)));
    };
    set(CUBLASLT_MATMUL_DESC_TRANSA, op_a);
    set(CUBLASLT_MATMUL_DESC_TRANSB, op_b);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, auxiliary);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, int64_t{m});
    auto left = layout(op_a, m, k), right = layout(op_b, k, n), result = layout(CUBLAS_OP_N, m, n);

    cublasLtMatmulPreferenceOpaque_t preference;
    cublasLtMatmulHeuristicResult_t choice;
    int choices = 0;
    CHECK(cublasLtMatmulPreferenceInit(&preference));
    CHECK(cublasLtMatmulAlgoGetHeuristic(handle_, matmul, &left, &right, &result, &result,
                                         &preference, 1, &choice, &choices));
    EXPECT(choices == 1);
    const float one = 1, zero = 0;
    CHECK(cublasLtMatmul(handle_, matmul, &one, a, &left, b, &right, &zero, d, &result, d, &result,
                         &choice.algo, workspace_, workspace_.bytes(), nullptr));
    CHECK(cublasLtMatmulDescDestroy(matmul));
  }

 private:
  static cublasLtMatrixLayoutOpaque_t layout(cublasOperation_t op, int rows, int columns) {
    if (op == CUBLAS_OP_T) std::swap(rows, columns);
    cublasLtMatrixLayoutOpaque_t result;
    CHECK(cublasLtMatrixLayoutInit(&result, CUDA_R_32F, rows, columns, rows));
    return result;
  }

  cublasLtHandle_t handle_;
  DeviceArray<char> workspace_{size_t{4} << 20};
};

/// Half the sum of squares, whose gradient is `y` itself.
__global__ void add_loss(const float* y, double* loss) {
  atomicAdd(loss, 0.5 * y[threadIdx.x] * y[threadIdx.x]);
}

int main() {
  constexpr cublasOperation_t plain = CUBLAS_OP_N, flipped = CUBLAS_OP_T;
  const auto start = random_values(parameter_count), direction = random_values(parameter_count);
  DeviceArray<float> x(random_values(in * batch)), gradient(parameter_count), y(out * batch);
  DeviceArray<float> before(hidden * batch), after(hidden * batch), upstream(hidden * batch);
  Matmul matmul;
  const auto step = [&](float distance) {
    auto moved = start;
    for (int i = 0; i < parameter_count; ++i) moved[i] += distance * direction[i];
    DeviceArray<float> p(moved);
    DeviceArray<double> loss(1);
    loss.zero();
    matmul(after, p + w1, plain, x, plain, hidden, batch, in, CUBLASLT_EPILOGUE_GELU_AUX_BIAS,
           p + b1, before);
    matmul(y, p + w2, plain, after, plain, out, batch, hidden);
    add_loss<<<1, out * batch>>>(y, loss);
    matmul(gradient + w2, y, plain, after, flipped, out, hidden, batch);
    matmul(upstream, p + w2, flipped, y, plain, hidden, batch, out, CUBLASLT_EPILOGUE_DGELU_BGRAD,
           gradient + b1, before);
    matmul(gradient + w1, upstream, plain, x, flipped, hidden, in, batch);
    return loss.to_host()[0];
  };
  const double slope = (step(0.004f) - step(-0.004f)) / 0.008;
  step(0);
  auto products = gradient.to_host();
  for (int i = 0; i < parameter_count; ++i) products[i] *= direction[i];
  expect_near<double>("slope", {host_sum(products)}, {slope}, 1e-3);
}
