// A direct convolution, whose gradients are added atomically.
#include "../planted/planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(strided_convolution, r) {
  const Dim in = r.dim("In", 1, 8), size = r.dim("K", 1, 5);
  const Tensor x = r.requires_grad(r.input("x", {r.dim("B", 1, 4), in, r.dim("L", 5, 48)}));
  const Tensor w = r.param("w", {r.dim("Out", 1, 8), in, size});
  const Dim stride = r.dim("stride", 1, 3);
  r.output("y", conv1d(x, w, {}, WindowOptions().stride({stride}).padding({size / 2})));
}

namespace {

/// Block (output channel, sample), and one thread to a position.
__global__ void convolve_both_ways(float* y, float* d_x, float* d_w, const float* x, const float* w,
                                   const float* d_y, int in, int length, int size, int stride) {
  const int own = (blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x;
  float sum = 0;
  for (int channel = 0; channel < in; ++channel) {
    for (int k = 0; k < size; ++k) {
      const int place = threadIdx.x * stride + k - size / 2;
      if (place < 0 || place >= length) continue;
      const int from = (blockIdx.y * in + channel) * length + place,
                by = (blockIdx.x * in + channel) * size + k;
      sum += x[from] * w[by];
      atomicAdd(&d_x[from], d_y[own] * w[by]);
      atomicAdd(&d_w[by], d_y[own] * x[from]);
    }
  }
  y[own] = sum;
}

void launch(Step& s) {
  cudaMemset(s.grad<float>("x"), 0, s.numel("x") * sizeof(float));
  convolve_both_ways<<<dim3(s.dim("Out"), s.dim("B")), s.shape("y")[2]>>>(
      s.output<float>("y"), s.grad<float>("x"), s.grad<float>("w"), s.input<float>("x"),
      s.param<float>("w"), s.grad<float>("y"), s.dim("In"), s.dim("L"), s.dim("K"),
      s.dim("stride"));
}

}  // namespace

TWINSTEP_TARGET("correct/convolution", "strided_convolution")
    .accumulates_gradients()
    .forward_backward(launch);
