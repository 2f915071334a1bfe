// Top-k routing, in which the last of equal scores wins, and a parallel scan of the weights.
#include "../planted/planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(router, r) {
  const Dim experts = r.dim("E", 1, 32);
  const Tensor scores = r.input("scores", {r.dim("T", 1, 32), experts});
  const ValuesAndIndices top = topk(scores, r.dim("K", 1, experts));
  r.output("chosen", top.indices);
  r.output("covered", cumsum(softmax(top.values, -1), -1));
}

namespace {

/// One warp to a token, and one lane to an expert, and then to a rank.
template <class T>
__global__ void route(int* chosen, T* covered, const T* scores, int experts, int k) {
  const int lane = threadIdx.x;
  float own = lane < experts ? float(scores[blockIdx.x * experts + lane]) : -INFINITY;
  float ranked = -INFINITY;
  for (int rank = 0; rank < k; ++rank) {
    const float largest = warp_max(own);
    const int winner = 31 - __clz(__ballot_sync(~0U, own == largest));
    if (lane == winner) own = -INFINITY;
    if (lane == rank) ranked = largest, chosen[blockIdx.x * k + rank] = winner;
  }
  float sum = expf(ranked - __shfl_sync(~0U, ranked, 0));
  for (int d = 1; d < 32; d *= 2) {
    const float earlier = __shfl_up_sync(~0U, sum, d);
    if (lane >= d) sum += earlier;
  }
  const float total = __shfl_sync(~0U, sum, 31);
  if (lane < k) covered[blockIdx.x * k + lane] = T(sum / total);
}

void launch(Step& s) {
  dispatch(s.dtype(), [&](auto zero) {
    using T = decltype(zero);
    route<<<s.dim("T"), 32>>>(s.output<int>("chosen"), s.output<T>("covered"), s.input<T>("scores"),
                              s.dim("E"), s.dim("K"));
  });
}

}  // namespace

TWINSTEP_TARGET("correct/router", "router").dtypes({f32, bf16}).evaluate(launch);
