// Checks a trainer that owns its memory, with no change to that trainer.
#include <twinstep/twinstep.hpp>

#include "flat_trainer.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(bigram, r) {
  const Dim batch = r.dim("B", 1, 4);
  const Dim length = r.dim("T", 1, 16);
  const Dim channels = r.dim("C", 1, 32);
  const Dim vocabulary = r.dim("V", 2, 70);
  const Tensor tokens = r.labels("tokens", {batch, length}, vocabulary);
  const Tensor labels = r.labels("labels", {batch, length}, vocabulary);
  const Tensor hidden = tanh(embedding(tokens, r.param("table", {vocabulary, channels})));
  const Tensor logits = linear(hidden, r.param("head", {vocabulary, channels}));
  r.loss(cross_entropy(logits.flatten(0, 1), labels.flatten()));
  r.optimizer(sgd().momentum().weight_decay());
}

namespace {

cudaStream_t own_stream;

void set_up(Step& s) {
  const flat::Sizes sizes{s.dim("B") * s.dim("T"), s.dim("C"), s.dim("V")};
  if (sizes.positions * sizes.padded() > 5000) s.decline("more logits than the trainer allows");
  const flat::Trainer& trainer = s.emplace<flat::Trainer>(sizes, own_stream);

  // Three flat buffers hold the same two views. The head is stored transposed.
  const auto bind_views = [&](const char* arena, float* buffer, const std::string& suffix) {
    s.arena(arena, buffer, sizes.parameters() * sizeof(float), Padding::zero);
    s.bind("table" + suffix, buffer);
    s.bind("head" + suffix, buffer + sizes.head(), {1, sizes.padded()});
  };
  bind_views("parameters", trainer.parameters.get(), "");
  bind_views("gradients", trainer.gradients.get(), ".grad");
  bind_views("velocity", trainer.velocity.get(), ".momentum_buffer");

  // The activations are poisoned before each call, and each has bounds of its own.
  s.arena("activations", trainer.activations.get(), trainer.activation_count() * sizeof(float));
  s.name_part("hidden", trainer.hidden(), sizes.positions * sizes.channels * sizeof(float));
  s.name_part("d_logits", trainer.d_logits(), sizes.positions * sizes.padded() * sizeof(float));
}

void forward(Step& s) {
  *s.loss() = s.instance<flat::Trainer>().forward(s.input<int>("tokens"), s.input<int>("labels"));
}

}  // namespace

TWINSTEP_TARGET(bigram_flat, "bigram")
    .require("B * T * C % 64 == 0")
    .on_host("tokens")
    .on_host("labels")
    .on_host("loss")
    .accumulates_gradients()
    .set_up_process([] {
      flat::check(cudaStreamCreateWithFlags(&own_stream, cudaStreamNonBlocking));
    })
    .tear_down_process([] { flat::check(cudaStreamDestroy(own_stream)); })
    .set_up(set_up)
    .tear_down([](Step&) { flat::check(cudaStreamSynchronize(own_stream)); })
    .evaluate(forward)
    .forward_backward([](Step& s) {
      forward(s);
      s.instance<flat::Trainer>().accumulate();
    })
    .update([](Step& s) {
      s.instance<flat::Trainer>().update(s.hyper("lr"), s.hyper("momentum"),
                                         s.hyper("weight_decay"));
    });
