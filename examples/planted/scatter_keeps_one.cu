// The embedding's backward stores each token's gradient, so a repeated token keeps only its last.
#include "planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(token_embedding, r) {
  const Dim vocabulary = r.dim("V", 1, 256);
  const Tensor tokens = r.labels("tokens", {r.dim("T", 1, 64)}, vocabulary);
  r.output("y", embedding(tokens, r.param("table", {vocabulary, r.dim("C", 1, 64)})));
}

namespace {

/// One thread to a channel, so that no two add to one element.
template <Version V>
__global__ void embed_both_ways(float* y, float* d_table, const float* table, const int* tokens,
                                const float* d_y, int length) {
  for (int t = 0; t < length; ++t) {
    const int from = tokens[t] * blockDim.x + threadIdx.x, to = t * blockDim.x + threadIdx.x;
    y[to] = table[from];
    d_table[from] = (V == Version::planted ? 0 : d_table[from]) + d_y[to];
  }
}

template <Version V>
void launch(Step& s) {
  cudaMemsetAsync(s.grad<float>("table"), 0, s.numel("table") * sizeof(float), s.stream());
  embed_both_ways<V><<<1, s.dim("C"), 0, s.stream()>>>(
      s.output<float>("y"), s.grad<float>("table"), s.param<float>("table"), s.input<int>("tokens"),
      s.grad<float>("y"), s.dim("T"));
}

}  // namespace

TWINS(scatter_keeps_one, "token_embedding", .forward_backward(launch<V>));
