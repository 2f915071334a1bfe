// Backward reads the generator's offset after forward has moved it on.
#include "dropout.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(plain_dropout, r) {
  const Tensor x = r.requires_grad(r.input("x", {r.dim("N", 1, 2048)}));
  r.output("y", dropout(x, r.hyper("p", 0.1, {0, 0.9})));
}

namespace {

template <Version V>
void launch(Step& s) {
  std::uint64_t& offset = s.instance<Generator>().offset;
  const std::uint64_t saved = offset;
  offset += s.dim("N");
  run_dropout(s, saved, V == Version::planted ? offset : saved);
}

}  // namespace

TWINS(backward_redraws_mask, "plain_dropout",
      .dtypes({f32, bf16}).dynamic("N").set_up(make_generator).forward_backward(launch<V>));
