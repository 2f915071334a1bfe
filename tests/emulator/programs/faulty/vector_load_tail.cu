// The last 16-byte load starts inside the array and ends past it.
#include "checking.cuh"

__global__ void sum_groups(const float* x, float* out, int n) {
  const int i = threadIdx.x * 4;
  if (i >= n) return;
  const float4 group = *reinterpret_cast<const float4*>(x + i);  // FAULT: out-of-bounds
  out[threadIdx.x] = group.x + group.y + group.z + group.w;
}

int main() {
  DeviceArray<float> x(random_values(30)), out(8);
  sum_groups<<<1, 32>>>(x, out, 30);
  return cudaDeviceSynchronize();
}
