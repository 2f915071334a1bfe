// Layer norm forward and backward in bfloat16, a warp per row, with 16-byte streaming loads.
// VARIANT fast_math: --use_fast_math
#include <cuda_bf16.h>

#include "checking.cuh"

using Stored = __nv_bfloat16;
constexpr int rows = 10, width = 264, pack = 8;

struct alignas(16) Pack {
  Stored values[pack];
};

__device__ Pack load_streaming(const Stored* address) {
  const int4 bits = __ldcs(reinterpret_cast<const int4*>(address));
  Pack result;
  memcpy(&result, &bits, sizeof(bits));
  return result;
}

__global__ void forward(const Stored* x, const Stored* weight, Stored* y, float* means,
                        float* scales) {
  const int row = blockIdx.x * blockDim.y + threadIdx.y;
  if (row >= rows) return;
  float sum = 0, squares = 0;
  for (int c = threadIdx.x * pack; c < width; c += 32 * pack) {
    for (float value : load_streaming(x + row * width + c).values) {
      sum += value;
      squares += value * value;
    }
  }
  const float mean = warp_sum(sum) / width;
  const float scale = rsqrtf(warp_sum(squares) / width - mean * mean + 1e-5f);
  for (int c = threadIdx.x * pack; c < width; c += 32 * pack) {
    const Pack in = load_streaming(x + row * width + c), w = load_streaming(weight + c);
    Pack out;
    for (int i = 0; i < pack; ++i) {
      out.values[i] = (float(in.values[i]) - mean) * scale * float(w.values[i]);
    }
    *reinterpret_cast<Pack*>(y + row * width + c) = out;
  }
  if (threadIdx.x == 0) {
    __stcs(means + row, mean);
    __stcs(scales + row, scale);
  }
}

__global__ void backward(const Stored* dy, const Stored* x, const Stored* weight,
                         const float* means, const float* scales, Stored* dx, float* dweight) {
  __shared__ float block_dweight[width];
  const int thread = threadIdx.y * 32 + threadIdx.x, row = blockIdx.x * blockDim.y + threadIdx.y;
  for (int c = thread; c < width; c += 32 * blockDim.y) block_dweight[c] = 0;
  __syncthreads();
  if (row < rows) {
    const auto normal = [&](int c) {
      return (float(x[row * width + c]) - means[row]) * scales[row];
    };
    const auto upstream = [&](int c) { return float(dy[row * width + c]) * float(weight[c]); };
    float sum = 0, dot = 0;
    for (int c = threadIdx.x; c < width; c += 32) {
      sum += upstream(c);
      dot += upstream(c) * normal(c);
    }
    sum = warp_sum(sum) / width;
    dot = warp_sum(dot) / width;
    for (int c = threadIdx.x; c < width; c += 32) {
      dx[row * width + c] = (upstream(c) - sum - normal(c) * dot) * scales[row];
      atomicAdd(&block_dweight[c], float(dy[row * width + c]) * normal(c));
    }
  }
  __syncthreads();
  for (int c = thread; c < width; c += 32 * blockDim.y) atomicAdd(&dweight[c], block_dweight[c]);
}

int main() {
  const auto x = random_values<Stored>(rows * width), dy = random_values<Stored>(rows * width);
  const auto weight = random_values<Stored>(width);
  DeviceArray<Stored> device_x(x), device_dy(dy), device_weight(weight), y(x.size()), dx(x.size());
  DeviceArray<float> means(rows), scales(rows), dweight(width);
  dweight.zero();
  forward<<<ceil_div(rows, 4), dim3(32, 4)>>>(device_x, device_weight, y, means, scales);
  backward<<<ceil_div(rows, 4), dim3(32, 4)>>>(device_dy, device_x, device_weight, means, scales,
                                               dx, dweight);

  std::vector<double> expected_y(x.size()), expected_dx(x.size()), expected_dweight(width);
  for (int row = 0; row < rows; ++row) {
    std::vector<double> normal(x.begin() + row * width, x.begin() + (row + 1) * width);
    const double mean = host_sum(normal) / width;
    double variance = 1e-5, sum = 0, dot = 0;
    for (double value : normal) variance += (value - mean) * (value - mean) / width;
    for (int c = 0, i = row * width; c < width; ++c, ++i) {
      normal[c] = (normal[c] - mean) / std::sqrt(variance);
      expected_y[i] = normal[c] * float(weight[c]);
      expected_dweight[c] += normal[c] * float(dy[i]);
      expected_dx[i] = double(float(dy[i])) * float(weight[c]);
      sum += expected_dx[i] / width;
      dot += expected_dx[i] * normal[c] / width;
    }
    for (int c = 0, i = row * width; c < width; ++c, ++i) {
      expected_dx[i] = (expected_dx[i] - sum - normal[c] * dot) / std::sqrt(variance);
    }
  }
  expect_near("y", y.to_host(), expected_y, 4e-3);
  expect_near("dx", dx.to_host(), expected_dx, 4e-3);
  expect_near("dweight", dweight.to_host(), expected_dweight, 1e-4);
}
