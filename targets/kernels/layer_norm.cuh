// Layer norm, one warp to a row: y = n gamma + beta, where n = (x - mean) rstd.
#pragma once

#include "common.cuh"

namespace kernels {

struct RowStatistics {
  float mean;
  float rstd;
  __device__ float normalize(float x) const { return (x - mean) * rstd; }
};

/// The variance takes a second pass, since sums of raw squares cancel under a large mean.
template <class T>
__global__ void layer_norm_kernel(T* __restrict__ y, RowStatistics* __restrict__ saved,
                                  const T* __restrict__ x, const T* __restrict__ gamma,
                                  const T* __restrict__ beta, int rows, int width, float eps) {
  const int row = warp_row();
  if (row >= rows) return;
  x += row * width;
  y += row * width;

  float sum = 0;
  for (int i = lane(); i < width; i += warp_size) sum += float(x[i]);
  const float mean = warp_sum(sum) / width;
  float squares = 0;
  for (int i = lane(); i < width; i += warp_size) {
    const float centered = float(x[i]) - mean;
    squares += centered * centered;
  }
  const RowStatistics statistics{mean, rsqrtf(warp_sum(squares) / width + eps)};
  if (lane() == 0) saved[row] = statistics;
  for (int i = lane(); i < width; i += warp_size) {
    y[i] = T(statistics.normalize(float(x[i])) * float(gamma[i]) + float(beta[i]));
  }
}

/// With g = dy gamma: dx = (g - mean(g) - n mean(g n)) rstd. Each dx goes to `epilogue`, with its
/// flat index and its column, so that the layer before can fuse its own backward.
template <class T, class Epilogue>
__global__ void layer_norm_backward_kernel(Epilogue epilogue, const T* __restrict__ dy,
                                           const T* __restrict__ x, const T* __restrict__ gamma,
                                           const RowStatistics* __restrict__ saved, int rows,
                                           int width) {
  const int row = warp_row();
  if (row >= rows) return;
  x += row * width;
  dy += row * width;
  const RowStatistics statistics = saved[row];

  float sum = 0;
  float along = 0;
  for (int i = lane(); i < width; i += warp_size) {
    const float g = float(dy[i]) * float(gamma[i]);
    sum += g;
    along += g * statistics.normalize(float(x[i]));
  }
  sum = warp_sum(sum) / width;
  along = warp_sum(along) / width;
  for (int i = lane(); i < width; i += warp_size) {
    const float g = float(dy[i]) * float(gamma[i]);
    epilogue(row * width + i, i,
             (g - sum - statistics.normalize(float(x[i])) * along) * statistics.rstd);
  }
}

template <class T>
void layer_norm(T* y, RowStatistics* saved, const T* x, const T* gamma, const T* beta, int rows,
                int width, float eps, cudaStream_t stream) {
  layer_norm_kernel<<<blocks_for(rows, warps_per_block), block_size, 0, stream>>>(
      y, saved, x, gamma, beta, rows, width, eps);
}

template <class T, class Epilogue>
void layer_norm_backward(Epilogue epilogue, const T* dy, const T* x, const T* gamma,
                         const RowStatistics* saved, int rows, int width, cudaStream_t stream) {
  layer_norm_backward_kernel<<<blocks_for(rows, warps_per_block), block_size, 0, stream>>>(
      epilogue, dy, x, gamma, saved, rows, width);
}

/// The terms of gamma's gradient, for `add_column_sums`.
template <class T>
struct GammaTerms {
  const T* dy;
  const T* x;
  const RowStatistics* saved;
  __device__ float operator()(int index, int row) const {
    return float(dy[index]) * saved[row].normalize(float(x[index]));
  }
};

}  // namespace kernels
