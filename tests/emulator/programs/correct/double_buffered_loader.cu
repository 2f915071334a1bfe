// A data loader that refills one half of a pinned buffer while the other half is being copied.
#include "checking.cuh"

__global__ void add_batch(const int* batch, int* total) { atomicAdd(total, batch[threadIdx.x]); }

int main() {
  const int batch = 50, steps = 7;
  const auto data = random_integers(batch * steps, 1000);
  DeviceArray<int> device_batch(batch), total(1);
  total.zero();
  int* staging;
  CHECK(cudaMallocHost(&staging, 2 * batch * sizeof(int)));
  cudaStream_t stream;
  cudaEvent_t copied[2];
  CHECK(cudaStreamCreate(&stream));
  for (cudaEvent_t& event : copied) CHECK(cudaEventCreate(&event));
  for (int step = 0; step < steps; ++step) {
    int* half = staging + step % 2 * batch;
    CHECK(cudaEventSynchronize(copied[step % 2]));
    for (int i = 0; i < batch; ++i) half[i] = data[step * batch + i];
    CHECK(
        cudaMemcpyAsync(device_batch, half, device_batch.bytes(), cudaMemcpyHostToDevice, stream));
    CHECK(cudaEventRecord(copied[step % 2], stream));
    add_batch<<<1, batch, 0, stream>>>(device_batch, total);
  }
  EXPECT(total.to_host()[0] == host_sum(data));
  CHECK(cudaFreeHost(staging));
}
