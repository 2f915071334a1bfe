// A two-layer classifier with layer norm, trained by AdamW.
#include <twinstep/twinstep.hpp>

using namespace twinstep;

TWINSTEP_REFERENCE(mlp, r) {
  const Dim batch = r.dim("B", 1, 128);
  const Dim width = r.dim("In", 1, 256);
  const Dim hidden = r.dim("Hidden", 1, 256);
  const Dim classes = r.dim("Classes", 1, 256);
  const Tensor x = r.input("x", {batch, width});
  const Tensor labels = r.labels("labels", {batch}, classes);
  const Tensor w1 = r.param("w1", {hidden, width});
  const Tensor b1 = r.param("b1", {hidden});
  const Tensor gamma = r.param("gamma", {hidden});
  const Tensor beta = r.param("beta", {hidden});
  const Tensor w2 = r.param("w2", {classes, hidden});
  const Tensor b2 = r.param("b2", {classes});

  const Tensor activated = gelu(linear(x, w1, b1)).named("activated");
  const Tensor normed = layer_norm(activated, {hidden}, gamma, beta).named("normed");
  const Tensor logits = linear(normed, w2, b2).named("logits");
  r.loss(cross_entropy(logits, labels, CrossEntropyOptions().ignore_index(-100)));
  r.optimizer(adamw());
}
