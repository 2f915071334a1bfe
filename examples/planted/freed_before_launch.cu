// A helper returns a pointer into a temporary buffer, which is freed as the helper returns.
#include "planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(centered_rows, r) {
  const Tensor x = r.input("x", {r.dim("R", 1, 32), r.dim("N", 1, 128)});
  r.output("y", x - mean(x, -1, true));
}

namespace {

__global__ void row_means(float* means, const float* x, int width) {
  const float sum = sum_over(width, [&](int i) { return x[blockIdx.x * width + i]; });
  if (threadIdx.x == 0) means[blockIdx.x] = sum / width;
}

__global__ void subtract_means(float* y, const float* x, const float* means) {
  y[thread_index()] = x[thread_index()] - means[blockIdx.x];
}

using Buffer = std::unique_ptr<float, cudaError_t (*)(void*)>;

Buffer means_of(Step& s) {
  float* means = nullptr;
  cudaMalloc(&means, s.dim("R") * sizeof(float));
  row_means<<<s.dim("R"), 32, 0, s.stream()>>>(means, s.input<float>("x"), s.dim("N"));
  return {means, cudaFree};
}

template <Version V>
void launch(Step& s) {
  Buffer owner = means_of(s);
  const float* means = owner.get();
  if (V == Version::planted) owner.reset();
  subtract_means<<<s.dim("R"), s.dim("N"), 0, s.stream()>>>(s.output<float>("y"),
                                                            s.input<float>("x"), means);
}

}  // namespace

TWINS(freed_before_launch, "centered_rows", .evaluate(launch<V>));
