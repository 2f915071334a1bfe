// The generator's offset moves on by the draws of one thread, where all threads share its sequence.
#include "dropout.cuh"

using namespace twinstep;

namespace {

template <Version V>
void launch(Step& s) {
  std::uint64_t& offset = s.instance<Generator>().offset;
  run_dropout(s, offset, offset);
  offset += V == Version::planted ? 1 : s.dim("N");
}

}  // namespace

TWINS(masks_repeat, "plain_dropout", .set_up(make_generator).forward_backward(launch<V>));
