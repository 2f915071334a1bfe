// RoPE's table of angles is made once in a process, for whichever head size comes first.
#include "planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(rotary, r) {
  const Dim length = r.dim("T", 1, 128);
  const Tensor x = r.input("x", {length, r.dim("D", 2 * r.dim("pairs", 1, 32))});
  r.output("y", rope(x, arange(length)));
}

namespace {

constexpr int longest = 128, most_pairs = 32;
__device__ float2 table[longest][most_pairs];

__global__ void fill_table(int pairs) {
  float2& entry = table[blockIdx.x][threadIdx.x];
  sincosf(blockIdx.x * exp2f(-log2f(10000) * threadIdx.x / pairs), &entry.y, &entry.x);
}

template <class T>
__global__ void turn(T* y, const T* x) {
  const int first = 2 * blockIdx.x * blockDim.x + threadIdx.x, second = first + blockDim.x;
  const float2 angle = table[blockIdx.x][threadIdx.x];
  y[first] = T(float(x[first]) * angle.x - float(x[second]) * angle.y);
  y[second] = T(float(x[second]) * angle.x + float(x[first]) * angle.y);
}

template <Version V>
void launch(Step& s) {
  static int made_for = 0;
  const int pairs = s.dim("pairs");
  if (V == Version::planted ? made_for == 0 : made_for != pairs)
    fill_table<<<longest, most_pairs, 0, s.stream()>>>(made_for = pairs);
  dispatch(s.dtype(), [&](auto zero) {
    using T = decltype(zero);
    turn<<<s.dim("T"), pairs, 0, s.stream()>>>(s.output<T>("y"), s.input<T>("x"));
  });
}

}  // namespace

TWINS(table_from_first_case, "rotary", .dtypes({f32, f16, bf16}).dynamic("T").evaluate(launch<V>));
