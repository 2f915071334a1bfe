// The weight's gradient is added to, as the contract says, but the bias's is overwritten.
#include "planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(linear_layer, r) {
  const Dim rows = r.dim("B", 1, 64);
  const Dim in = r.dim("In", 1, 64);
  const Dim out = r.dim("Out", 1, 64);
  const Tensor x = r.input("x", {rows, in});
  const Tensor w = r.param("w", {out, in});
  r.output("y", linear(x, w, r.param("b", {out})));
}

namespace {

__global__ void forward(float* y, const float* x, const float* w, const float* b, int in, int out) {
  for (int o = threadIdx.x; o < out; o += blockDim.x) {
    float sum = b[o];
    for (int i = 0; i < in; ++i) sum += x[blockIdx.x * in + i] * w[o * in + i];
    y[blockIdx.x * out + o] = sum;
  }
}

/// One warp to an output.
template <Version V>
__global__ void backward(float* d_w, float* d_b, const float* d_y, const float* x, int rows, int in,
                         int out) {
  const int o = blockIdx.x;
  for (int i = threadIdx.x; i < in; i += 32) {
    for (int row = 0; row < rows; ++row) d_w[o * in + i] += d_y[row * out + o] * x[row * in + i];
  }
  float sum = 0;
  for (int row = threadIdx.x; row < rows; row += 32) sum += d_y[row * out + o];
  sum = warp_sum(sum);
  if (threadIdx.x == 0) d_b[o] = V == Version::planted ? sum : d_b[o] + sum;
}

template <Version V>
void launch(Step& s) {
  const int rows = s.dim("B"), in = s.dim("In"), out = s.dim("Out");
  const float* x = s.input<float>("x");
  forward<<<rows, 32, 0, s.stream()>>>(s.output<float>("y"), x, s.param<float>("w"),
                                       s.param<float>("b"), in, out);
  backward<V><<<out, 32, 0, s.stream()>>>(s.grad<float>("w"), s.grad<float>("b"),
                                          s.grad<float>("y"), x, rows, in, out);
}

}  // namespace

TWINS(gradient_overwritten, "linear_layer", .accumulates_gradients().forward_backward(launch<V>));
