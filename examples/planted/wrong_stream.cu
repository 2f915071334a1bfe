// The kernel goes to the default stream, which is not ordered with the caller's.
#include "planted.cuh"

using namespace twinstep;

namespace {

__global__ void add_scaled(float* z, const float* x, const float* y, float alpha, int count) {
  const int i = thread_index();
  if (i < count) z[i] = alpha * x[i] + y[i];
}

template <Version V>
void launch(Step& s) {
  const cudaStream_t stream = V == Version::planted ? nullptr : s.stream();
  add_scaled<<<blocks_for(s.dim("N"), 128), 128, 0, stream>>>(
      s.output<float>("z"), s.input<float>("x"), s.input<float>("y"), s.hyper("alpha"), s.dim("N"));
}

}  // namespace

TWINS(wrong_stream, "scaled_sum", .stream_ordered().evaluate(launch<V>));
