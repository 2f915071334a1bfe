// A clipped AdamW step on master weights, stochastically rounded to bfloat16 parameters.
#include <cuda_bf16.h>

#include "checking.cuh"

struct Hyper {
  float rate, beta1, beta2, epsilon, decay;
  int step;
};

__global__ void squared_norm(const float* gradient, size_t n, float* total) {
  float sum = 0;
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    sum += gradient[i] * gradient[i];
  }
  sum = warp_sum(sum);
  if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}

__global__ void update(__nv_bfloat16* parameters, float* master, const float* gradient, float* m,
                       float* v, size_t n, const float* squares, Hyper hyper) {
  const size_t i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const float g = gradient[i] * fminf(1, 1 / sqrtf(*squares));
  m[i] = fmaf(hyper.beta1, m[i] - g, g);
  v[i] = fmaf(hyper.beta2, v[i] - g * g, g * g);
  const float mean = m[i] / (1 - powf(hyper.beta1, hyper.step));
  const float variance = v[i] / (1 - powf(hyper.beta2, hyper.step));
  master[i] -= hyper.rate * (mean / (sqrtf(variance) + hyper.epsilon) + hyper.decay * master[i]);
  unsigned noise = (i + hyper.step) * 0x9E3779B1u;
  noise = (noise ^ noise >> 15) * 0x85EBCA6Bu >> 16;
  parameters[i] = __float2bfloat16_rz(__uint_as_float(__float_as_uint(master[i]) + noise));
}

int main() {
  const int n = 3001;
  const auto start = random_values(n), gradient = random_values(n);
  DeviceArray<float> master(start), device_gradient(gradient), m(n), v(n), squares(1);
  DeviceArray<__nv_bfloat16> parameters(n);
  m.zero();
  v.zero();
  std::vector<double> expected(start.begin(), start.end());
  for (int step = 1; step <= 3; ++step) {
    squares.zero();
    squared_norm<<<5, 128>>>(device_gradient, n, squares);
    update<<<ceil_div(n, 256), 256>>>(parameters, master, device_gradient, m, v, n, squares,
                                      {0.01f, 0.9f, 0.95f, 1e-12f, 0.1f, step});
    // With a constant gradient, the corrected moments reduce to its sign.
    for (int i = 0; i < n; ++i) {
      expected[i] -= 0.01 * (std::copysign(1.0, gradient[i]) + 0.1 * expected[i]);
    }
  }
  expect_near("master", master.to_host(), expected, 1e-5);
  expect_near("parameters", parameters.to_host(), expected, 8e-3);
}
