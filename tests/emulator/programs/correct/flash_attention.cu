// Causal attention in one pass over tiles of keys, with more than 48 KB of dynamic shared memory.
#include "checking.cuh"

constexpr int heads = 2, length = 150, depth = 64, key_tile = 100, query_tile = 32;

__global__ void attend(const float* q, const float* k, const float* v, float* out) {
  extern __shared__ float shared[];
  float *keys = shared, *values = shared + key_tile * depth;
  const int offset = blockIdx.y * length * depth, row = blockIdx.x * query_tile + threadIdx.y;
  const int thread = threadIdx.y * 4 + threadIdx.x;
  // Four neighbouring lanes share a query, and each keeps a quarter of it.
  const unsigned team = 0xFu << thread % 32 / 4 * 4;
  float query[depth / 4], sums[depth / 4] = {}, maximum = -INFINITY, total = 0;
  for (int d = 0; d < depth / 4; ++d) {
    query[d] = row < length ? q[offset + row * depth + d * 4 + threadIdx.x] * rsqrtf(depth) : 0;
  }
  for (int start = 0; start < min(length, (blockIdx.x + 1) * query_tile); start += key_tile) {
    const int count = min(key_tile, length - start);
    __syncthreads();
    for (int i = thread; i < count * depth; i += 4 * query_tile) {
      keys[i] = k[offset + start * depth + i];
      values[i] = v[offset + start * depth + i];
    }
    __syncthreads();
    for (int j = 0; j < count && start + j <= row; ++j) {
      float score = 0;
      for (int d = 0; d < depth / 4; ++d) score += query[d] * keys[j * depth + d * 4 + threadIdx.x];
      score += __shfl_xor_sync(team, score, 1);
      score += __shfl_xor_sync(team, score, 2);
      const float larger = fmaxf(maximum, score);
      const float fade = __expf(maximum - larger), weight = __expf(score - larger);
      maximum = larger;
      total = total * fade + weight;
      for (int d = 0; d < depth / 4; ++d) {
        sums[d] = sums[d] * fade + weight * values[j * depth + d * 4 + threadIdx.x];
      }
    }
  }
  if (row >= length) return;
  for (int d = 0; d < depth / 4; ++d) {
    out[offset + row * depth + d * 4 + threadIdx.x] = __fdividef(sums[d], total);
  }
}

int main() {
  const int n = heads * length * depth, shared_bytes = 2 * key_tile * depth * sizeof(float);
  const auto q = random_values(n, 2), k = random_values(n, 2), v = random_values(n);
  DeviceArray<float> device_q(q), device_k(k), device_v(v), out(n);
  CHECK(cudaFuncSetAttribute(attend, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes));
  attend<<<dim3(ceil_div(length, query_tile), heads), dim3(4, query_tile), shared_bytes>>>(
      device_q, device_k, device_v, out);
  std::vector<double> expected(n);
  for (int row = 0; row < heads * length; ++row) {
    double total = 0;
    for (int key = row / length * length; key <= row; ++key) {
      double score = 0;
      for (int d = 0; d < depth; ++d) score += double{q[row * depth + d]} * k[key * depth + d];
      const double weight = std::exp(score / std::sqrt(depth));
      total += weight;
      for (int d = 0; d < depth; ++d) expected[row * depth + d] += weight * v[key * depth + d];
    }
    for (int d = 0; d < depth; ++d) expected[row * depth + d] /= total;
  }
  expect_near("out", out.to_host(), expected, 1e-4);
}
