// A single-pass scan: each block waits for its predecessor's total behind an acquire load.
#include <cuda/atomic>

#include "checking.cuh"

using Flag = cuda::atomic_ref<int, cuda::thread_scope_device>;

__global__ void scan(const int* in, int* out, int n, int* next_tile, int* ready, int* totals) {
  __shared__ int tile, warp_totals[4], carried;
  if (threadIdx.x == 0) tile = atomicAdd(next_tile, 1);
  __syncthreads();
  const int i = tile * 128 + threadIdx.x, lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  int value = i < n ? in[i] : 0;
  for (int offset = 1; offset < 32; offset *= 2) {
    const int below = __shfl_up_sync(~0u, value, offset);
    if (lane >= offset) value += below;
  }
  if (lane == 31) warp_totals[warp] = value;
  __syncthreads();
  for (int earlier = 0; earlier < warp; ++earlier) value += warp_totals[earlier];
  if (threadIdx.x == 127) {
    int before = 0;
    if (tile > 0) {
      while (Flag(ready[tile - 1]).load(cuda::memory_order_acquire) == 0) __nanosleep(20);
      before = totals[tile - 1];
    }
    totals[tile] = before + value;
    Flag(ready[tile]).store(1, cuda::memory_order_release);
    carried = before;
  }
  __syncthreads();
  if (i < n) out[i] = value + carried;
}

int main() {
  const int n = 3000, tiles = ceil_div(n, 128);
  auto values = random_integers(n, 100);
  DeviceArray<int> in(values), out(n), next_tile(1), ready(tiles), totals(tiles);
  next_tile.zero();
  ready.zero();
  scan<<<tiles, 128>>>(in, out, n, next_tile, ready, totals);
  for (int i = 1; i < n; ++i) values[i] += values[i - 1];
  EXPECT(out.to_host() == values);
}
