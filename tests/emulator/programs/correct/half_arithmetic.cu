// Packed half and bfloat16 arithmetic, with neighbouring threads writing neighbouring halves.
// VARIANT sm_90: -arch=compute_90
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "checking.cuh"

template <typename T, typename Pair>
__global__ void swiglu(const Pair* gate, const Pair* up, Pair* out) {
  const Pair g = gate[threadIdx.x], one = {T(1.0f), T(1.0f)};
  const Pair silu = __h2div(g, __hadd2(one, h2exp(__hneg2(g))));
  out[threadIdx.x] = __hfma2(silu, up[threadIdx.x], __hmax2(g, __habs2(up[threadIdx.x])));
}

template <typename T>
__global__ void halve(T* x) {
  x[threadIdx.x * gridDim.x + blockIdx.x] *= T(0.5f);
}

template <typename T, typename Pair>
void check(const char* name, double tolerance) {
  const int n = 200;
  const auto gate = random_values<T>(n, 3), up = random_values<T>(n);
  DeviceArray<T> device_gate(gate), device_up(up), out(n);
  const auto pairs = [](T* data) { return reinterpret_cast<Pair*>(data); };
  swiglu<T, Pair><<<1, n / 2>>>(pairs(device_gate), pairs(device_up), pairs(out));
  halve<T><<<4, n / 4>>>(out);
  std::vector<double> expected(n);
  for (int i = 0; i < n; ++i) {
    const double g = float(gate[i]), u = float(up[i]);
    expected[i] = 0.5 * (g / (1 + std::exp(-g)) * u + std::fmax(g, std::abs(u)));
  }
  expect_near(name, out.to_host(), expected, tolerance);
}

int main() {
  check<__half, __half2>("half", 3e-3);
  check<__nv_bfloat16, __nv_bfloat162>("bfloat16", 2e-2);
}
