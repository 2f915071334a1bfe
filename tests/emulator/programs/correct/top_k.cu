// Each thread keeps its best scores in a local array, indexed by the data; experts then get their
// tokens through a counter.
#include <algorithm>

#include "checking.cuh"

constexpr int tokens = 70, experts = 12, kept = 3;

__global__ void route(const float* scores, int* counts, int* assigned) {
  const int token = blockIdx.x * blockDim.x + threadIdx.x;
  if (token >= tokens) return;
  const float* row = scores + token * experts;
  int best[kept + 1], size = 0;
  for (int expert = 0; expert < experts; ++expert) {
    int place = size;
    for (; place > 0 && row[best[place - 1]] < row[expert]; --place) best[place] = best[place - 1];
    best[place] = expert;
    size = min(size + 1, kept);
  }
  for (int i = 0; i < kept; ++i)
    assigned[best[i] * tokens + atomicAdd(&counts[best[i]], 1)] = token;
}

int main() {
  const auto scores = random_values(tokens * experts);
  DeviceArray<float> device_scores(scores);
  DeviceArray<int> counts(experts), assigned(experts * tokens);
  counts.zero();
  route<<<3, 32>>>(device_scores, counts, assigned);
  for (int expert = 0; expert < experts; ++expert) {
    std::vector<int> actual(counts.to_host()[expert]), expected;
    CHECK(cudaMemcpy(actual.data(), assigned + expert * tokens, actual.size() * sizeof(int),
                     cudaMemcpyDeviceToHost));
    std::sort(actual.begin(), actual.end());
    for (int token = 0; token < tokens; ++token) {
      const float* row = &scores[token * experts];
      const auto better =
          std::count_if(row, row + experts, [&](float x) { return x > row[expert]; });
      if (better < kept) expected.push_back(token);
    }
    EXPECT(actual == expected);
  }
}
