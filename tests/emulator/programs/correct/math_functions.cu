// The device's maths library, in both precisions, against the host's.
#include "checking.cuh"

constexpr int functions = 20;

template <typename T>
__host__ __device__ void evaluate(T x, T* out) {
  const T positive = fabs(x) + T(0.125), big = x * T(65536);
  const T results[functions] = {exp(x),           expm1(x),       log(positive),  log1p(positive),
                                pow(positive, x), sin(big),       cos(big),       atan2(x, T(2)),
                                asin(x / T(4)),   tanh(x),        erf(x),         erfc(x),
                                lgamma(positive), cbrt(x),        hypot(x, T(3)), sqrt(positive),
                                fmod(big, T(7)),  rint(x * T(8)), sinh(x),        log2(positive)};
  for (int i = 0; i < functions; ++i) out[i] = results[i];
}

template <typename T>
__global__ void evaluate_all(const T* x, T* out) {
  evaluate(x[threadIdx.x], out + threadIdx.x * functions);
}

template <typename T>
void check(const char* name, double tolerance) {
  const int n = 96;
  const auto x = random_values<T>(n, 4);
  DeviceArray<T> device_x(x), out(n * functions);
  evaluate_all<T><<<1, n>>>(device_x, out);
  std::vector<double> expected(n * functions);
  for (int i = 0; i < n; ++i) evaluate<double>(x[i], &expected[i * functions]);
  expect_near(name, out.to_host(), expected, tolerance);
}

int main() {
  check<float>("float", 2e-6);
  check<double>("double", 1e-14);
}
