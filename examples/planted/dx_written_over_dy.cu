// dx may share dy's memory. The branch's gradient is stored there before the residual has read dy.
#include "planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(residual_tanh, r) {
  const Tensor x = r.requires_grad(r.input("x", {r.dim("N", 1, 1024)}));
  r.output("y", x + tanh(x));
}

namespace {

__global__ void branch_both_ways(float* y, float* d_branch, const float* x, const float* d_y,
                                 int count) {
  const int i = thread_index();
  if (i >= count) return;
  const float t = tanhf(x[i]);
  y[i] = x[i] + t;
  d_branch[i] = d_y[i] * (1 - t * t);
}

__global__ void add_residual(float* d_x, const float* d_branch, const float* d_y, int count) {
  const int i = thread_index();
  if (i < count) d_x[i] = d_branch[i] + d_y[i];
}

template <Version V>
void launch(Step& s) {
  const int count = s.dim("N"), blocks = blocks_for(count, 128);
  float* d_x = s.grad<float>("x");
  float* d_branch = V == Version::planted ? d_x : s.workspace<float>("d_branch", count);
  branch_both_ways<<<blocks, 128, 0, s.stream()>>>(s.output<float>("y"), d_branch,
                                                   s.input<float>("x"), s.grad<float>("y"), count);
  add_residual<<<blocks, 128, 0, s.stream()>>>(d_x, d_branch, s.grad<float>("y"), count);
}

}  // namespace

TWINS(dx_written_over_dy, "residual_tanh",
      .may_alias("x.grad", "y.grad").forward_backward(launch<V>));
