// Scaling by the largest magnitude, then converting to fp8, against the toolkit's host conversions.
// VARIANT sm_89: -arch=compute_89
#include <cuda_fp8.h>

#include "checking.cuh"

__global__ void largest_magnitude(const float* x, float* maximum) {
  const unsigned bits = __float_as_uint(fabsf(x[blockIdx.x * blockDim.x + threadIdx.x]));
  const unsigned largest = __reduce_max_sync(~0u, bits);
  if (threadIdx.x % 32 == 0) atomicMax(reinterpret_cast<unsigned*>(maximum), largest);
}

template <typename Narrow>
__global__ void round_trip(const float* x, const float* maximum, float* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = float(Narrow(x[i] * (500 / *maximum)));
}

template <typename Narrow>
void check(const std::vector<float>& x, const float* device_x, const DeviceArray<float>& maximum) {
  DeviceArray<float> out(x.size());
  round_trip<Narrow><<<x.size() / 64, 64>>>(device_x, maximum, out);
  const float scale = 500 / maximum.to_host()[0];
  const auto actual = out.to_host();
  for (size_t i = 0; i < x.size(); ++i) EXPECT(actual[i] == float(Narrow(x[i] * scale)));
}

int main() {
  auto x = random_values(1024);
  for (size_t i = 0; i < x.size(); ++i) x[i] = std::ldexp(x[i], -int(i % 28));
  x[77] = -3;
  DeviceArray<float> device_x(x), maximum(1);
  maximum.zero();
  largest_magnitude<<<x.size() / 64, 64>>>(device_x, maximum);
  EXPECT(maximum.to_host()[0] == 3);
  check<__nv_fp8_e4m3>(x, device_x, maximum);
  check<__nv_fp8_e5m2>(x, device_x, maximum);
}
