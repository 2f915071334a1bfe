// Votes, matches, reductions and shuffles, with full and partial masks.
// VARIANT debug: -G
#include "checking.cuh"

constexpr int results_per_lane = 9;

__global__ void primitives(const int* keys, unsigned* results) {
  const int lane = threadIdx.x, key = keys[lane];
  unsigned* out = results + lane * results_per_lane;
  const unsigned odd = __ballot_sync(~0u, key & 1);
  out[0] = odd;
  out[1] = __match_any_sync(~0u, key);
  out[2] = __reduce_add_sync(key & 1 ? odd : ~odd, key);
  out[3] = __reduce_max_sync(~0u, key);
  out[4] = __shfl_up_sync(~0u, key, 3, 8);
  out[5] = __shfl_down_sync(~0u, key, 5, 16);
  out[6] = __all_sync(~0u, key < 7) + 2 * __any_sync(~0u, key > 7);
  out[7] = __shfl_sync(~0u, static_cast<long long>(key) << 32, 31 - lane) >> 32;
  if (key & 1) {
    out[8] = __shfl_sync(odd, lane, __ffs(odd) - 1);
  } else {
    out[8] = __shfl_sync(~odd, lane, 31 - __clz(~odd));
  }
}

int main() {
  const auto keys = random_integers(32, 7);
  DeviceArray<int> device_keys(keys);
  DeviceArray<unsigned> results(32 * results_per_lane);
  primitives<<<1, 32>>>(device_keys, results);
  const auto all = results.to_host();
  for (int lane = 0; lane < 32; ++lane) {
    unsigned odd = 0, same = 0, sum = 0, maximum = 0;
    for (int other = 0; other < 32; ++other) {
      odd |= (keys[other] & 1u) << other;
      same |= unsigned{keys[other] == keys[lane]} << other;
      if (keys[other] % 2 == keys[lane] % 2) sum += keys[other];
      maximum = max(maximum, keys[other]);
    }
    const unsigned* out = &all[lane * results_per_lane];
    EXPECT(out[0] == odd && out[1] == same && out[2] == sum && out[3] == maximum);
    EXPECT(int(out[4]) == keys[lane % 8 >= 3 ? lane - 3 : lane]);
    EXPECT(int(out[5]) == keys[lane % 16 < 11 ? lane + 5 : lane]);
    EXPECT(out[6] == 1 && int(out[7]) == keys[31 - lane]);
    EXPECT(int(out[8]) == (keys[lane] & 1 ? __builtin_ctz(odd) : 31 - __builtin_clz(~odd)));
  }
}
