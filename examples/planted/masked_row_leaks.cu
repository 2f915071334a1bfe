// Forward gives zeros for a query that sees no key. Backward spreads that query evenly over all.
#include "attention.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(masked_attention, r) {
  const Dim length = r.dim("T", 1, 40);
  declare_attention(r, AttentionOptions().attn_mask(r.mask("mask", {length, length})));
}

namespace {

struct Masked {
  const std::uint8_t* mask;
  int length;
  __device__ float operator()(int query, int key, float score) const {
    return mask[query * length + key] ? score : -INFINITY;
  }
};

template <Version V>
struct Probability {
  int length;
  __device__ float operator()(float score, float lse) const {
    return V == Version::planted && lse == INFINITY ? 1.0f / length : expf(score - lse);
  }
};

template <Version V>
void launch(Step& s) {
  const Masked scores{s.input<std::uint8_t>("mask"), s.dim("T")};
  run_forward<float>(s, scores);
  run_backward<float>(s, scores, Probability<V>{s.dim("T")});
}

}  // namespace

TWINS(masked_row_leaks, "masked_attention", .forward_backward(launch<V>));
