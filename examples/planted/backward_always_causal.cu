// Forward masks future keys only if it is asked to, but backward always does.
#include "attention.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(optionally_causal, r) {
  declare_attention(r, AttentionOptions().is_causal(bool(r.flag("causal"))));
}

namespace {

struct Causal {
  bool on;
  __device__ float operator()(int query, int key, float score) const {
    return on && key > query ? -INFINITY : score;
  }
};

template <Version V>
void launch(Step& s) {
  dispatch(s.dtype(), [&](auto zero) {
    using T = decltype(zero);
    run_forward<T>(s, Causal{s.flag("causal")});
    run_backward<T>(s, Causal{V == Version::planted || s.flag("causal")});
  });
}

}  // namespace

TWINS(backward_always_causal, "optionally_causal",
      .dtypes({f32, bf16}).rounds_only_outputs_and_operands().forward_backward(launch<V>));
