// Flash attention with a sliding window and a soft cap.
#include "../planted/attention.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(windowed_attention, r) {
  declare_attention(
      r,
      AttentionOptions().window(r.dim("window", 0, 16), 0).soft_cap(r.hyper("cap", 30, {1, 50})));
}

namespace {

struct Windowed {
  int window;
  float cap;
  __device__ float operator()(int query, int key, float score) const {
    return key > query || query - key > window ? -INFINITY : cap * tanhf(score / cap);
  }
};

void launch(Step& s) {
  dispatch(s.dtype(), [&](auto zero) {
    run_forward<decltype(zero)>(s, Windowed{s.dim("window"), s.hyper("cap")});
  });
}

}  // namespace

TWINSTEP_TARGET("correct/windowed_attention", "windowed_attention")
    .dtypes({f32, f16, bf16})
    .evaluate(launch);
