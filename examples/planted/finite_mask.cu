// Future keys get a score of -10000 in place of -inf. Real scores can be lower than that.
#include "attention.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(causal_attention, r) { declare_attention(r, AttentionOptions().is_causal()); }

namespace {

template <Version V>
struct Causal {
  __device__ float operator()(int query, int key, float score) const {
    return key <= query ? score : V == Version::planted ? -1e4f : -INFINITY;
  }
};

template <Version V>
void launch(Step& s) {
  run_forward<float>(s, Causal<V>{});
}

}  // namespace

TWINS(finite_mask, "causal_attention", .evaluate(launch<V>));
