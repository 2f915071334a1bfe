// Batch norm and a ReLU, with running statistics. The ReLU has slope 1 at exactly 0.
#include "../planted/planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(relu_batch_norm, r) {
  const Dim channels = r.dim("C", 1, 8);
  const Tensor x = r.requires_grad(r.input("x", {r.dim("B", 3, 64), channels}));
  const Tensor mean = r.buffer("mean", {channels});
  const Tensor variance = r.buffer("variance", {channels}, Range::at_least(0));
  r.output("y", batch_norm(relu(x), mean, variance, {}, {}, r.hyper("momentum", 0.1, {0.01, 1})));
}

namespace {

/// One warp to a channel. With no `d_x`, it evaluates.
__global__ void normalize_channel(float* y, float* d_x, float* means, float* variances,
                                  const float* x, const float* d_y, float momentum, int rows) {
  const auto at = [&](int row) { return row * gridDim.x + blockIdx.x; };
  const auto input = [&](int row) { return fmaxf(x[at(row)], 0); };
  float mean = means[blockIdx.x], variance = variances[blockIdx.x];
  if (d_x != nullptr) {
    mean = sum_over(rows, input) / rows;
    variance =
        sum_over(rows, [&](int row) { return (input(row) - mean) * (input(row) - mean); }) / rows;
  }
  const auto normalized = [&](int row) { return (input(row) - mean) * rsqrtf(variance + 1e-5f); };
  for (int row = threadIdx.x; row < rows; row += 32) y[at(row)] = normalized(row);
  if (d_x == nullptr) return;
  const float mean_g = sum_over(rows, [&](int row) { return d_y[at(row)]; }) / rows;
  const float mean_gy =
      sum_over(rows, [&](int row) { return d_y[at(row)] * normalized(row); }) / rows;
  for (int row = threadIdx.x; row < rows; row += 32)
    d_x[at(row)] = x[at(row)] < 0 ? 0
                                  : (d_y[at(row)] - mean_g - normalized(row) * mean_gy) *
                                        rsqrtf(variance + 1e-5f);
  if (threadIdx.x > 0) return;
  means[blockIdx.x] += momentum * (mean - means[blockIdx.x]);
  variances[blockIdx.x] += momentum * (variance * rows / (rows - 1) - variances[blockIdx.x]);
}

template <bool Trains>
void launch(Step& s) {
  normalize_channel<<<s.dim("C"), 32>>>(s.output<float>("y"), Trains ? s.grad<float>("x") : nullptr,
                                        s.tensor<float>("mean"), s.tensor<float>("variance"),
                                        s.input<float>("x"), s.grad<float>("y"),
                                        s.hyper("momentum"), s.dim("B"));
}

}  // namespace

TWINSTEP_TARGET("correct/batch_norm", "relu_batch_norm")
    .forward_backward(launch<true>)
    .evaluate(launch<false>);
