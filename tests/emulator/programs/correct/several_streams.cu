// Chunks copied and processed on their own streams, then joined by events.
// VARIANT per_thread: --default-stream=per-thread
#include "checking.cuh"

__global__ void square(float* x, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] *= x[i];
}

__global__ void add_up(const float* x, int n, float* total) {
  float sum = 0;
  for (int i = threadIdx.x; i < n; i += 32) sum += x[i];
  *total = warp_sum(sum);
}

int main() {
  const int chunks = 4, chunk = 333, n = chunks * chunk;
  const auto values = random_values(n);
  float *pinned, *total;
  CHECK(cudaMallocHost(&pinned, n * sizeof(float)));
  CHECK(cudaMallocHost(&total, sizeof(float)));
  for (int i = 0; i < n; ++i) pinned[i] = values[i];
  DeviceArray<float> x(n), device_total(1);
  cudaStream_t streams[chunks];
  cudaEvent_t squared;
  CHECK(cudaEventCreateWithFlags(&squared, cudaEventDisableTiming));
  for (int i = 0; i < chunks; ++i) {
    CHECK(cudaStreamCreateWithFlags(&streams[i], cudaStreamNonBlocking));
    const size_t bytes = chunk * sizeof(float);
    CHECK(cudaMemcpyAsync(x + i * chunk, pinned + i * chunk, bytes, cudaMemcpyDefault, streams[i]));
    square<<<ceil_div(chunk, 128), 128, 0, streams[i]>>>(x + i * chunk, chunk);
    CHECK(cudaEventRecord(squared, streams[i]));
    CHECK(cudaStreamWaitEvent(nullptr, squared));
    CHECK(cudaMemcpyAsync(pinned + i * chunk, x + i * chunk, bytes, cudaMemcpyDefault, streams[i]));
  }
  add_up<<<1, 32>>>(x, n, device_total);
  CHECK(cudaMemcpyAsync(total, device_total, sizeof(float), cudaMemcpyDeviceToHost));
  for (cudaStream_t stream : streams) {
    CHECK(cudaStreamSynchronize(stream));
    CHECK(cudaStreamDestroy(stream));
  }
  for (int i = 0; i < n; ++i) EXPECT(pinned[i] == values[i] * values[i]);
  while (cudaStreamQuery(nullptr) == cudaErrorNotReady) {
  }
  expect_near<float>("total", {*total}, {host_sum(std::vector<float>(pinned, pinned + n))}, 1e-5);
  CHECK(cudaEventDestroy(squared));
  CHECK(cudaFreeHost(pinned));
  CHECK(cudaFreeHost(total));
}
