// Online softmax, cross entropy and its gradient in place, over rows whose padding is never set.
// VARIANT debug: -G
#include <cfloat>

#include "checking.cuh"

constexpr int rows = 6, classes = 1001, padded = 1024;

template <typename Combine>
__device__ float block_reduce(float value, float identity, Combine combine) {
  __shared__ float partial[32];
  const auto across_warp = [&](float x) {
    for (int offset = 16; offset > 0; offset /= 2) x = combine(x, __shfl_xor_sync(~0u, x, offset));
    return x;
  };
  value = across_warp(value);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
  __syncthreads();
  return across_warp(threadIdx.x % 32 < blockDim.x / 32 ? partial[threadIdx.x % 32] : identity);
}

__global__ void classify(float* logits, const int* labels, float* losses) {
  float* row = logits + blockIdx.x * padded;
  const int label = labels[blockIdx.x];
  float maximum = -FLT_MAX, sum = 0;
  for (int c = threadIdx.x * 4; c < classes; c += blockDim.x * 4) {
    const float4 loaded = *reinterpret_cast<const float4*>(row + c);
    const float values[] = {loaded.x, loaded.y, loaded.z, loaded.w};
    for (int i = 0; i < 4; ++i) {
      const float value = c + i < classes ? values[i] : -INFINITY;
      const float larger = fmaxf(maximum, value);
      sum = sum * expf(maximum - larger) + expf(value - larger);
      maximum = larger;
    }
  }
  const float top = block_reduce(maximum, -FLT_MAX, [](float a, float b) { return fmaxf(a, b); });
  sum = block_reduce(sum * expf(maximum - top), 0, [](float a, float b) { return a + b; });
  if (threadIdx.x == 0) losses[blockIdx.x] = logf(sum) + top - row[label];
  __syncthreads();
  for (int c = threadIdx.x; c < classes; c += blockDim.x) {
    row[c] = expf(row[c] - top) / sum - (c == label);
  }
}

int main() {
  auto values = random_values(rows * classes, 8);
  const auto labels = random_integers(rows, classes);
  DeviceArray<float> logits(rows * padded), losses(rows);
  DeviceArray<int> device_labels(labels);
  const size_t row_bytes = classes * sizeof(float), pitch = padded * sizeof(float);
  CHECK(cudaMemcpy2D(logits, pitch, values.data(), row_bytes, row_bytes, rows, cudaMemcpyDefault));
  classify<<<rows, 96>>>(logits, device_labels, losses);

  std::vector<double> expected_losses(rows), gradient(values.size());
  for (int row = 0; row < rows; ++row) {
    double sum = 0;
    for (int c = 0; c < classes; ++c) sum += std::exp(double{values[row * classes + c]});
    expected_losses[row] = std::log(sum) - values[row * classes + labels[row]];
    for (int c = 0, i = row * classes; c < classes; ++c, ++i) {
      gradient[i] = std::exp(double{values[i]}) / sum - (c == labels[row]);
    }
  }
  CHECK(cudaMemcpy2D(values.data(), row_bytes, logits, pitch, row_bytes, rows, cudaMemcpyDefault));
  expect_near("losses", losses.to_host(), expected_losses, 1e-5);
  expect_near("gradient", values, gradient, 1e-6);
}
