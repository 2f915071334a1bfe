// An embedding's gather, and its gradient scattered by atomics onto repeated tokens.
#include "checking.cuh"

constexpr int tokens = 90, vocabulary = 17, width = 40;

__global__ void gather(const int* ids, const float4* table, float4* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < tokens * width / 4)
    out[i] = __ldg(table + ids[i / (width / 4)] * width / 4 + i % (width / 4));
}

__global__ void scatter(const int* ids, const float* upstream, float* gradient) {
  atomicAdd(&gradient[ids[blockIdx.x] * width + threadIdx.x],
            upstream[blockIdx.x * width + threadIdx.x]);
}

int main() {
  const auto ids = random_integers(tokens, vocabulary);
  const auto table = random_values(vocabulary * width);
  DeviceArray<int> device_ids(ids);
  DeviceArray<float> device_table(table), out(tokens * width), gradient(table.size());
  gradient.zero();
  gather<<<ceil_div(tokens * width / 4, 128), 128>>>(device_ids,
                                                     reinterpret_cast<float4*>(device_table.get()),
                                                     reinterpret_cast<float4*>(out.get()));
  scatter<<<tokens, width>>>(device_ids, out, gradient);
  std::vector<double> expected(table.size());
  for (int id : ids) {
    for (int i = id * width; i < (id + 1) * width; ++i) expected[i] += table[i];
  }
  expect_near("gradient", gradient.to_host(), expected, 1e-5);
}
