// The loss is the mean of the micro-batches' means, whatever their sizes.
#include "planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(regression, r) {
  const Dim rows = r.dim("B", 1, 64), width = r.dim("N", 1, 64);
  const Tensor x = r.input("x", {rows, width});
  const Tensor prediction = matmul(x, r.param("w", {width}));
  r.loss(mse_loss(prediction, r.input("target", {rows})));
}

namespace {

/// One warp. It scales what earlier parts left by `keep`, and adds its own rows times `share`.
__global__ void accumulate(float* loss, float* d_w, const float* x, const float* w,
                           const float* target, int rows, int width, float keep, float share) {
  __shared__ float errors[64];
  for (int row = 0; row < rows; ++row) {
    const float prediction = sum_over(width, [&](int i) { return x[row * width + i] * w[i]; });
    if (threadIdx.x == 0) errors[row] = prediction - target[row];
  }
  __syncwarp();
  const float squares = sum_over(rows, [&](int row) { return errors[row] * errors[row]; });
  if (threadIdx.x == 0) *loss = (keep == 0 ? 0 : keep * *loss) + share * squares;
  for (int i = threadIdx.x; i < width; i += 32) {
    float sum = 0;
    for (int row = 0; row < rows; ++row) sum += 2 * errors[row] * x[row * width + i];
    d_w[i] = (keep == 0 ? 0 : keep * d_w[i]) + share * sum;
  }
}

struct Rows {
  int so_far = 0;
};

template <Version V>
void launch(Step& s) {
  const int rows = s.dim("B");
  int& seen = s.instance<Rows>().so_far;
  const int before = s.micro_batch() == 0 ? 0 : seen;
  seen = before + rows;
  const float keep = V == Version::planted ? before > 0 : float(before) / seen;
  const float share = 1.0f / (V == Version::planted ? rows * s.micro_batches() : seen);
  accumulate<<<1, 32, 0, s.stream()>>>(s.loss(), s.grad<float>("w"), s.input<float>("x"),
                                       s.param<float>("w"), s.input<float>("target"), rows,
                                       s.dim("N"), keep, share);
}

}  // namespace

TWINS(micro_batch_means_averaged, "regression",
      .micro_batches("B").set_up([](Step& s) { s.emplace<Rows>(); }).forward_backward(launch<V>));
