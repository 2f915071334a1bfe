// Tiles, coalesced and labelled groups, their reductions and scans, and a group's async copy.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include "checking.cuh"

namespace cg = cooperative_groups;
constexpr int n = 128;

__global__ void groups(const int* in, int* eighths, int* halves, int* scanned, int* by_key,
                       int* odd_count) {
  __shared__ alignas(16) int staged[n];
  const cg::thread_block block = cg::this_thread_block();
  cg::memcpy_async(block, staged, in, sizeof(staged));
  cg::wait(block);
  const int t = block.thread_rank(), value = staged[n - 1 - t];
  eighths[t] = cg::reduce(cg::tiled_partition<8>(block), value, cg::plus<int>());
  halves[t] = cg::reduce(cg::tiled_partition<64>(block), value, cg::greater<int>());
  const auto warp = cg::tiled_partition<32>(block);
  scanned[t] = cg::inclusive_scan(warp, value);
  by_key[t] = cg::labeled_partition(warp, value % 3).size();
  if (value % 2 == 1) {
    const cg::coalesced_group active = cg::coalesced_threads();
    if (active.thread_rank() == 0) atomicAdd(odd_count, active.size());
  }
}

int main() {
  const auto in = random_integers(n, 1000);
  DeviceArray<int> device_in(in), eighths(n), halves(n), scanned(n), by_key(n), odd_count(1);
  odd_count.zero();
  groups<<<1, n>>>(device_in, eighths, halves, scanned, by_key, odd_count);
  std::vector<int> sums(n), maxima(n), prefixes(n), peers(n);
  int odd = 0;
  for (int t = 0; t < n; ++t) {
    odd += in[t] % 2;
    for (int u = 0; u < n; ++u) {
      const int value = in[n - 1 - u];
      if (u / 8 == t / 8) sums[t] += value;
      if (u / 64 == t / 64) maxima[t] = max(maxima[t], value);
      if (u / 32 == t / 32 && u <= t) prefixes[t] += value;
      if (u / 32 == t / 32 && value % 3 == in[n - 1 - t] % 3) ++peers[t];
    }
  }
  EXPECT(eighths.to_host() == sums && halves.to_host() == maxima);
  EXPECT(scanned.to_host() == prefixes && by_key.to_host() == peers);
  EXPECT(odd_count.to_host()[0] == odd);
}
