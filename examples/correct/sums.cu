// One sum, added in four very different orders.
#include "../planted/planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(row_sums, r) {
  r.output("sums", sum(r.input("x", {r.dim("R", 1, 8), r.dim("N", 1, 4096)}), -1));
}

namespace {

template <class T>
__global__ void serial_sum(float* sums, const T* x, int width) {
  float sum = 0;
  for (int i = 0; i < width; ++i) sum += float(x[threadIdx.x * width + i]);
  sums[threadIdx.x] = sum;
}

template <class T>
__global__ void tree_sum(float* sums, const T* x, int width) {
  __shared__ float parts[256];
  float own = 0;
  for (int i = threadIdx.x; i < width; i += 256) own += float(x[blockIdx.x * width + i]);
  parts[threadIdx.x] = own;
  for (int half = 128; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) parts[threadIdx.x] += parts[threadIdx.x + half];
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = parts[0];
}

template <class T>
__global__ void atomic_sum(float* sums, const T* x, int width) {
  if (thread_index() < width)
    atomicAdd(&sums[blockIdx.y], float(x[blockIdx.y * width + thread_index()]));
}

/// Block (part, row) adds one stretch of a row.
template <class T>
__global__ void partial_sums(float* parts, const T* x, int width) {
  const int length = (width + gridDim.x - 1) / gridDim.x, first = blockIdx.x * length;
  const float sum = sum_over(min(length, width - first),
                             [&](int i) { return float(x[blockIdx.y * width + first + i]); });
  if (threadIdx.x == 0) parts[blockIdx.y * gridDim.x + blockIdx.x] = sum;
}

enum class Order { serial, tree, atomic, split };

template <Order O>
void launch(Step& s) {
  const int rows = s.dim("R"), width = s.dim("N");
  float* sums = s.output<float>("sums");
  dispatch(s.dtype(), [&](auto zero) {
    using T = decltype(zero);
    const T* x = s.input<T>("x");
    if (O == Order::serial) serial_sum<<<1, rows>>>(sums, x, width);
    if (O == Order::tree) tree_sum<<<rows, 256>>>(sums, x, width);
    if (O == Order::atomic) {
      cudaMemset(sums, 0, rows * sizeof(float));
      atomic_sum<<<dim3(blocks_for(width, 128), rows), 128>>>(sums, x, width);
    }
    if (O == Order::split) {
      constexpr int count = 7;
      float* parts = s.workspace<float>("parts", rows * count);
      partial_sums<<<dim3(count, rows), 32>>>(parts, x, width);
      serial_sum<<<1, rows>>>(sums, parts, count);
    }
  });
}

}  // namespace

TWINSTEP_TARGET("correct/serial_sum", "row_sums")
    .dtypes({f32, bf16})
    .store("sums", f32)
    .rounds_only_outputs()
    .deterministic()
    .evaluate(launch<Order::serial>);
TWINSTEP_TARGET("correct/tree_sum", "row_sums")
    .dtypes({f32, bf16})
    .store("sums", f32)
    .rounds_only_outputs()
    .deterministic()
    .longest_serial_sum(16)
    .evaluate(launch<Order::tree>);
TWINSTEP_TARGET("correct/atomic_sum", "row_sums")
    .dtypes({f32, bf16})
    .store("sums", f32)
    .rounds_only_outputs()
    .evaluate(launch<Order::atomic>);
TWINSTEP_TARGET("correct/split_sum", "row_sums")
    .dtypes({f32, bf16})
    .store("sums", f32)
    .rounds_only_outputs()
    .deterministic()
    .evaluate(launch<Order::split>);
