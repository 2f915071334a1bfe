// A sorting network whose swaps depend on the data, and the counting forms of __syncthreads.
#include <algorithm>

#include "checking.cuh"

constexpr int n = 256;

__global__ void sort(int* values, int* summary) {
  __shared__ int keys[n];
  const int t = threadIdx.x;
  keys[t] = values[t];
  __syncthreads();
  for (int run = 2; run <= n; run *= 2) {
    for (int stride = run / 2; stride > 0; stride /= 2) {
      const int partner = t ^ stride;
      if (partner > t && (keys[t] > keys[partner]) == ((t & run) == 0)) {
        const int kept = keys[t];
        keys[t] = keys[partner];
        keys[partner] = kept;
      }
      __syncthreads();
    }
  }
  values[t] = keys[t];
  const int small = __syncthreads_count(keys[t] < 500);
  const int sorted = __syncthreads_and(t == 0 || keys[t - 1] <= keys[t]);
  const int negative = __syncthreads_or(keys[t] < 0);
  // Every thread stores the same values, which is harmless.
  summary[0] = small;
  summary[1] = sorted != 0;
  summary[2] = negative != 0;
}

int main() {
  auto values = random_integers(n, 1000);
  DeviceArray<int> device_values(values), summary(3);
  sort<<<1, n>>>(device_values, summary);
  std::sort(values.begin(), values.end());
  EXPECT(device_values.to_host() == values);
  const int small = std::lower_bound(values.begin(), values.end(), 500) - values.begin();
  EXPECT(summary.to_host() == std::vector<int>{small, 1, 0});
}
