// libcu++'s block-wide pipeline and barrier, which are built on cp.async and mbarriers.
#include <cooperative_groups.h>

#include <cuda/barrier>
#include <cuda/pipeline>

#include "checking.cuh"

#pragma nv_diag_suppress static_var_with_dynamic_init

constexpr int threads = 64, batches = 7;

__global__ void reverse_with_pipeline(const float* in, float* out) {
  __shared__ alignas(16) float staged[2][threads];
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  const auto block = cooperative_groups::this_thread_block();
  auto pipeline = cuda::make_pipeline(block, &state);
  for (int batch = 0, fetched = 0; batch < batches; ++batch) {
    for (; fetched < batches && fetched < batch + 2; ++fetched) {
      pipeline.producer_acquire();
      cuda::memcpy_async(block, staged[fetched % 2], in + fetched * threads,
                         cuda::aligned_size_t<16>(sizeof(staged[0])), pipeline);
      pipeline.producer_commit();
    }
    pipeline.consumer_wait();
    out[batch * threads + threadIdx.x] = staged[batch % 2][threads - 1 - threadIdx.x];
    pipeline.consumer_release();
  }
}

__global__ void reverse_with_barrier(const float* in, float* out) {
  __shared__ alignas(16) float staged[threads];
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  const auto block = cooperative_groups::this_thread_block();
  if (threadIdx.x == 0) init(&barrier, threads);
  block.sync();
  for (int batch = 0; batch < batches; ++batch) {
    cuda::memcpy_async(block, staged, in + batch * threads, sizeof(staged), barrier);
    barrier.arrive_and_wait();
    const float value = staged[threads - 1 - threadIdx.x];
    auto token = barrier.arrive();
    out[batch * threads + threadIdx.x] = value;
    barrier.wait(std::move(token));
  }
}

int main() {
  const auto in = random_values(threads * batches);
  DeviceArray<float> device_in(in), reversed(in.size()), restored(in.size());
  reverse_with_pipeline<<<1, threads>>>(device_in, reversed);
  reverse_with_barrier<<<1, threads>>>(reversed, restored);
  const auto result = reversed.to_host();
  for (size_t i = 0; i < in.size(); ++i) EXPECT(result[i] == in[i ^ (threads - 1)]);
  EXPECT(restored.to_host() == in);
}
