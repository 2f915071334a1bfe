// A grid-stride loop with 16-byte loads and a scalar tail.
// VARIANT debug: -G
// VARIANT sm_90: -arch=compute_90
#include "checking.cuh"

__global__ void saxpy(float a, const float* __restrict__ x, float* y, int n) {
  const int first = blockIdx.x * blockDim.x + threadIdx.x;
  for (int i = first; i < n / 4; i += gridDim.x * blockDim.x) {
    const float4 u = reinterpret_cast<const float4*>(x)[i];
    float4 v = reinterpret_cast<float4*>(y)[i];
    v = make_float4(a * u.x + v.x, a * u.y + v.y, a * u.z + v.z, a * u.w + v.w);
    reinterpret_cast<float4*>(y)[i] = v;
  }
  const int tail = n / 4 * 4 + first;
  if (tail < n) y[tail] += a * x[tail];
}

int main() {
  const int n = 10007;
  const auto x = random_values(n), y = random_values(n);
  DeviceArray<float> device_x(x), device_y(y);
  saxpy<<<7, 96>>>(2.5f, device_x, device_y, n);
  std::vector<double> expected(n);
  for (int i = 0; i < n; ++i) expected[i] = 2.5 * x[i] + y[i];
  expect_near("y", device_y.to_host(), expected, 1e-6);
}
