// Several host threads, each with a default stream of its own, adding into one counter.
// BUILD: --default-stream=per-thread
#include <thread>

#include "checking.cuh"

__global__ void add_all(const int* values, int* total) { atomicAdd(total, values[threadIdx.x]); }

int main() {
  const auto values = random_integers(64, 1000);
  DeviceArray<int> total(1);
  total.zero();
  CHECK(cudaDeviceSynchronize());
  std::vector<std::thread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      DeviceArray<int> own(values);
      for (int repeat = 0; repeat < 20; ++repeat) add_all<<<1, 64>>>(own, total);
      CHECK(cudaStreamSynchronize(nullptr));
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT(total.to_host()[0] == 80 * host_sum(values));
}
