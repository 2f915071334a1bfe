// GPT-2, with its head tied to the token embedding, trained by AdamW with clipping.
#include <twinstep/twinstep.hpp>

using namespace twinstep;

namespace {

Tensor norm(Reference& r, std::string_view name, Tensor x) {
  const Scope scope = r.scope(name);
  const Tensor weight = r.param("weight", {x.size(-1)});
  return layer_norm(x, weight.shape(), weight, r.param("bias", weight.shape()));
}

Tensor project(Reference& r, std::string_view name, Tensor x, Dim width) {
  const Scope scope = r.scope(name);
  const Tensor weight = r.param("weight", {width, x.size(-1)});
  return linear(x, weight, r.param("bias", {width}));
}

}  // namespace

TWINSTEP_REFERENCE(gpt2, r) {
  const Dim batch = r.dim("B", 1, 4), time = r.dim("T", 1, 192), vocabulary = r.dim("V", 2, 300);
  const Dim layers = r.dim("L", 1, 4), heads = r.dim("H", 1, 3), head_width = r.dim("D", 32, 64);
  const Dim width = r.dim("C", heads * head_width), hidden = r.dim("F", 8, 256);
  const Dim context = time + r.dim("spare_positions", 0, 2);
  r.flag("recompute");  // It changes only how a step goes about its work.

  const Tensor tokens = r.labels("tokens", {batch, time}, vocabulary);
  const Tensor labels = r.labels("labels", {batch, time}, vocabulary);
  const Tensor table = r.param("table", {vocabulary, width});
  Tensor x = embedding(tokens, table) + r.param("positions", {context, width}).narrow(0, 0, time);

  for (int layer = 0; layer < layers; ++layer) {
    const Scope scope = r.scope("layer", layer);
    const Tensor qkv = project(r, "qkv", norm(r, "norm1", x), 3 * width)
                           .view({batch, time, 3, heads, head_width})
                           .permute({2, 0, 3, 1, 4});
    const Tensor attended = scaled_dot_product_attention(
        qkv.select(0, 0), qkv.select(0, 1), qkv.select(0, 2), AttentionOptions().is_causal());
    x = x + project(r, "mix", attended.transpose(1, 2).flatten(2), width);
    x = x + project(r, "down",
                    gelu(project(r, "up", norm(r, "norm2", x), hidden), Approximate::tanh), width);
  }

  const Tensor logits = linear(norm(r, "norm", x), table).named("logits");
  r.loss(cross_entropy(logits.flatten(0, 1), labels.flatten(),
                       CrossEntropyOptions().ignore_index(-100)));
  r.optimizer(clip_grad_norm());
  r.optimizer(adamw().no_decay("*.bias").no_decay("*norm*"));
}
