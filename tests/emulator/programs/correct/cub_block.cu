// CUB's block and warp primitives, sharing one union of temporary storage.
#include <algorithm>
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>

#include "checking.cuh"

constexpr int threads = 64, items = 4;

__global__ void sort_and_scan(const int* in, int valid, int* sorted, int* scanned, int* total) {
  using Load = cub::BlockLoad<int, threads, items, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using Store = cub::BlockStore<int, threads, items, cub::BLOCK_STORE_TRANSPOSE>;
  using Sort = cub::BlockRadixSort<int, threads, items>;
  using Scan = cub::BlockScan<int, threads>;
  using Reduce = cub::BlockReduce<int, threads>;
  __shared__ union {
    Load::TempStorage load;
    Store::TempStorage store;
    Sort::TempStorage sort;
    Scan::TempStorage scan;
    Reduce::TempStorage reduce;
  } storage;
  int keys[items], sums[items];
  Load(storage.load).Load(in, keys, valid, 1000);
  __syncthreads();
  Sort(storage.sort).Sort(keys);
  __syncthreads();
  Scan(storage.scan).InclusiveSum(keys, sums);
  __syncthreads();
  const int sum = Reduce(storage.reduce).Sum(keys);
  if (threadIdx.x == 0) *total = sum;
  __syncthreads();
  Store(storage.store).Store(sorted, keys, valid);
  __syncthreads();
  Store(storage.store).Store(scanned, sums, valid);
}

int main() {
  const int valid = 250;
  auto values = random_integers(valid, 1000);
  DeviceArray<int> in(values), sorted(valid), scanned(valid), total(1);
  sort_and_scan<<<1, threads>>>(in, valid, sorted, scanned, total);
  std::sort(values.begin(), values.end());
  EXPECT(sorted.to_host() == values);
  for (int i = 1; i < valid; ++i) values[i] += values[i - 1];
  EXPECT(scanned.to_host() == values);
  EXPECT(total.to_host()[0] == values.back() + 1000 * (threads * items - valid));
}
