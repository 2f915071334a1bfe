// Backward takes tanh's slope from the activations that layer 0 saved, in every layer.
#include "planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(tanh_stack, r) {
  const Dim width = r.dim("C", 1, 40);
  Tensor x = r.input("x", {r.dim("B", 1, 16), width});
  for (int layer = 0; layer < r.dim("L", 1, 3); ++layer) {
    const Scope scope = r.scope("layer", layer);
    x = tanh(linear(x, r.param("w", {width, width})));
  }
  r.output("y", x);
}

namespace {

// Each kernel has one block to a row of its result, and one thread to a column.
__global__ void layer_forward(float* y, const float* x, const float* w) {
  const int width = blockDim.x;
  float sum = 0;
  for (int i = 0; i < width; ++i) sum += x[blockIdx.x * width + i] * w[threadIdx.x * width + i];
  y[thread_index()] = tanhf(sum);
}

__global__ void through_tanh(float* d_z, const float* d_y, const float* y) {
  const int i = thread_index();
  d_z[i] = d_y[i] * (1 - y[i] * y[i]);
}

__global__ void weight_gradient(float* d_w, const float* d_z, const float* x, int rows) {
  const int width = blockDim.x;
  float sum = 0;
  for (int row = 0; row < rows; ++row)
    sum += d_z[row * width + blockIdx.x] * x[row * width + threadIdx.x];
  d_w[thread_index()] = sum;
}

__global__ void input_gradient(float* d_x, const float* d_z, const float* w) {
  const int width = blockDim.x;
  float sum = 0;
  for (int o = 0; o < width; ++o) sum += d_z[blockIdx.x * width + o] * w[o * width + threadIdx.x];
  d_x[thread_index()] = sum;
}

template <Version V>
void launch(Step& s) {
  const int rows = s.dim("B"), width = s.dim("C"), layers = s.dim("L"), size = rows * width;
  const std::vector<std::string> weights = s.params();
  float* saved = s.workspace<float>("saved", layers * size);
  const auto input_of = [&](int layer) {
    return layer == 0 ? s.input<float>("x") : saved + (layer - 1) * size;
  };
  for (int layer = 0; layer < layers; ++layer)
    layer_forward<<<rows, width>>>(saved + layer * size, input_of(layer),
                                   s.param<float>(weights[layer]));
  cudaMemcpyAsync(s.output<float>("y"), input_of(layers), size * sizeof(float), cudaMemcpyDefault);

  float* d_z = s.workspace<float>("d_z", size);
  float* d_x = s.workspace<float>("d_x", size);
  for (int layer = layers - 1; layer >= 0; --layer) {
    through_tanh<<<rows, width>>>(d_z, layer == layers - 1 ? s.grad<float>("y") : d_x,
                                  V == Version::planted ? saved : saved + layer * size);
    weight_gradient<<<width, width>>>(s.grad<float>(weights[layer]), d_z, input_of(layer), rows);
    input_gradient<<<rows, width>>>(d_x, d_z, s.param<float>(weights[layer]));
  }
}

}  // namespace

TWINS(first_layers_activation, "tanh_stack", .forward_backward(launch<V>));
