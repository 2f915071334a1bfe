// Each row gets a block on the grid's y axis, which ends at 65,535. Nothing checks the launch.
#include "planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(tall_bias_relu, r) {
  const Dim width = r.dim("N", 1, 64);
  r.output("y", relu(r.input("x", {r.dim("R", 1, 100000), width}) + r.param("bias", {width})));
}

namespace {

__global__ void bias_relu(float* y, const float* x, const float* bias, int rows, int width) {
  const int column = thread_index();
  for (int row = blockIdx.y; row < rows && column < width; row += gridDim.y)
    y[row * width + column] = fmaxf(x[row * width + column] + bias[column], 0);
}

template <Version V>
void launch(Step& s) {
  const int rows = s.dim("R"), width = s.dim("N");
  const dim3 grid(blocks_for(width, 32), V == Version::planted ? rows : min(rows, 256));
  bias_relu<<<grid, 32, 0, s.stream()>>>(s.output<float>("y"), s.input<float>("x"),
                                         s.param<float>("bias"), rows, width);
}

}  // namespace

TWINS(rows_on_grid_y, "tall_bias_relu", .evaluate(launch<V>));
