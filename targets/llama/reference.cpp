// Llama: RMS norm, rotary embeddings, grouped-query attention and SwiGLU, trained by AdamW with
// clipping. The query, key and value weights are stacked in one matrix, and so are gate and up.
#include <twinstep/twinstep.hpp>

using namespace twinstep;

TWINSTEP_REFERENCE(llama, r) {
  const Dim batch = r.dim("B", 1, 4), time = r.dim("T", 1, 192), vocabulary = r.dim("V", 2, 300);
  const Dim layers = r.dim("L", 1, 4), key_heads = r.dim("KV", 1, 2);
  const Dim head_width = r.dim("D", 2 * r.dim("Pairs", 16, 32));
  const Dim heads = r.dim("H", key_heads * r.dim("G", 1, 2));
  const Dim width = r.dim("C", 8, 128), hidden = r.dim("F", 8, 256);
  const Tensor base = r.hyper("rope_base", 10000, {10, 500000});
  r.dim("chunks", 1, 4);  // It changes only how a step goes about its work.

  const auto norm = [&](std::string_view name, Tensor x) {
    return rms_norm(x, {width}, r.param(name, {width}), 1e-5);
  };
  const auto project = [&](std::string_view name, Tensor x, Dim size) {
    return linear(x, r.param(name, {size, x.size(-1)}));
  };

  const Tensor tokens = r.labels("tokens", {batch, time}, vocabulary);
  const Tensor labels = r.labels("labels", {batch, time}, vocabulary);
  Tensor x = embedding(tokens, r.param("table", {vocabulary, width}));

  for (int layer = 0; layer < layers; ++layer) {
    const Scope scope = r.scope("layer", layer);
    const Tensor stacked = project("qkv", norm("norm1", x), (heads + 2 * key_heads) * head_width);
    const std::vector<Tensor> qkv =
        split(stacked.view({batch, time, heads + 2 * key_heads, head_width}).transpose(1, 2),
              {heads, key_heads, key_heads}, 1);
    const Tensor q = rope(qkv[0], arange(time), base), k = rope(qkv[1], arange(time), base);
    const Tensor attended =
        scaled_dot_product_attention(q, k, qkv[2], AttentionOptions().is_causal());
    x = x + project("mix", attended.transpose(1, 2).flatten(2), width);

    const std::vector<Tensor> gate_up =
        chunk(project("gate_up", norm("norm2", x), 2 * hidden), 2, -1);
    x = x + project("down", silu(gate_up[0]) * gate_up[1], width);
  }

  const Tensor logits = project("head", norm("norm", x), vocabulary).named("logits");
  r.loss(cross_entropy(logits.flatten(0, 1), labels.flatten(),
                       CrossEntropyOptions().ignore_index(-100)));
  r.optimizer(clip_grad_norm());
  r.optimizer(adamw().no_decay("*norm*"));
}
