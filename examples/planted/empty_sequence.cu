// Pooling over packed sequences divides by the length, also where that is 0.
#include "planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(packed_pooling, r) {
  const Dim count = r.dim("B", 1, 16), total = r.dim("T", 0, 128), width = r.dim("C", 1, 32);
  const Tensor offsets = r.offsets("offsets", count, total);
  const Tensor ends = offsets.narrow(0, 1, count);
  const Tensor sequence = bucketize(arange(total), ends, true);
  const Tensor sums = index_add(zeros({count, width}), 0, sequence, r.input("x", {total, width}));
  r.output("means", sums / clamp_min(ends - offsets.narrow(0, 0, count), 1).unsqueeze(1));
}

namespace {

template <Version V>
__global__ void pool(float* means, const float* x, const int* offsets) {
  const int first = offsets[blockIdx.x], length = offsets[blockIdx.x + 1] - first;
  float sum = 0;
  for (int t = first; t < first + length; ++t) sum += x[t * blockDim.x + threadIdx.x];
  means[thread_index()] = sum / (V == Version::planted ? length : max(length, 1));
}

template <Version V>
void launch(Step& s) {
  pool<V><<<s.dim("B"), s.dim("C"), 0, s.stream()>>>(s.output<float>("means"), s.input<float>("x"),
                                                     s.input<int>("offsets"));
}

}  // namespace

TWINS(empty_sequence, "packed_pooling", .evaluate(launch<V>));
