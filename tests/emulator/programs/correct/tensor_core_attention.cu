// Flash attention on tensor cores. Scores stay in mma's accumulators, are normalised by the four
// lanes that share a row, and become the next product's operand. Keys past the end are loaded from
// memory that was never set, and masked.
#include <cuda_bf16.h>

#include "checking.cuh"

using Stored = __nv_bfloat16;
constexpr int queries = 32, keys = 41, padded_keys = 48, depth = 16;

__device__ void mma(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

__device__ unsigned pack(float low, float high) {
  return __bfloat16_as_ushort(low) | unsigned{__bfloat16_as_ushort(high)} << 16;
}

__global__ void attend(const Stored* q, const Stored* k, const Stored* v, float* out) {
  const int row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
  const int group = threadIdx.x % 32 / 4, pair = threadIdx.x % 4 * 2;
  const auto two = [](const Stored* at) { return *reinterpret_cast<const unsigned*>(at); };
  const auto value = [&](int key, int d) { return key < keys ? float(v[key * depth + d]) : 0.0f; };
  unsigned query[4];
  for (int i = 0; i < 4; ++i) query[i] = two(q + (row + i % 2 * 8) * depth + pair + i / 2 * 8);
  float sums[2][4] = {}, maxima[2] = {-INFINITY, -INFINITY}, totals[2] = {};

  for (int start = 0; start < keys; start += 16) {
    float scores[2][4] = {};
    for (int j = 0; j < 2; ++j) {
      const Stored* key = k + (start + j * 8 + group) * depth + pair;
      mma(scores[j], query, two(key), two(key + 8));
      for (int e = 0; e < 4; ++e) {
        scores[j][e] = start + j * 8 + pair + e % 2 < keys ? scores[j][e] : -INFINITY;
      }
    }
    unsigned weights[4];
    for (int half = 0; half < 2; ++half) {
      float top = maxima[half];
      for (int i = 0; i < 4; ++i) top = fmaxf(top, scores[i / 2][half * 2 + i % 2]);
      top = fmaxf(top, __shfl_xor_sync(~0u, top, 1));
      top = fmaxf(top, __shfl_xor_sync(~0u, top, 2));
      const float fade = exp2f(maxima[half] - top);
      maxima[half] = top;
      totals[half] *= fade;
      for (int j = 0; j < 2; ++j) {
        const float low = exp2f(scores[j][half * 2] - top),
                    high = exp2f(scores[j][half * 2 + 1] - top);
        totals[half] += low + high;
        weights[j * 2 + half] = pack(low, high);
        sums[j][half * 2] *= fade;
        sums[j][half * 2 + 1] *= fade;
      }
    }
    for (int j = 0; j < 2; ++j) {
      const int key = start + pair, d = j * 8 + group;
      mma(sums[j], weights, pack(value(key, d), value(key + 1, d)),
          pack(value(key + 8, d), value(key + 9, d)));
    }
  }
  for (int half = 0; half < 2; ++half) {
    totals[half] += __shfl_xor_sync(~0u, totals[half], 1);
    totals[half] += __shfl_xor_sync(~0u, totals[half], 2);
    for (int i = 0; i < 4; ++i) {
      out[(row + half * 8) * depth + i / 2 * 8 + pair + i % 2] =
          sums[i / 2][half * 2 + i % 2] / totals[half];
    }
  }
}

int main() {
  const auto q = random_values<Stored>(queries * depth), k = random_values<Stored>(keys * depth);
  const auto v = random_values<Stored>(keys * depth);
  DeviceArray<Stored> device_q(q), device_k(padded_keys * depth), device_v(v);
  DeviceArray<float> out(queries * depth);
  CHECK(cudaMemcpy(device_k, k.data(), k.size() * sizeof(Stored), cudaMemcpyHostToDevice));
  attend<<<1, queries * 2>>>(device_q, device_k, device_v, out);
  std::vector<double> expected(queries * depth);
  for (int row = 0; row < queries; ++row) {
    double total = 0;
    for (int key = 0; key < keys; ++key) {
      double score = 0;
      for (int d = 0; d < depth; ++d)
        score += float(q[row * depth + d]) * float(k[key * depth + d]);
      total += std::exp2(score);
      for (int d = 0; d < depth; ++d)
        expected[row * depth + d] += std::exp2(score) * float(v[key * depth + d]);
    }
    for (int d = 0; d < depth; ++d) expected[row * depth + d] /= total;
  }
  expect_near("out", out.to_host(), expected, 4e-3);
}
