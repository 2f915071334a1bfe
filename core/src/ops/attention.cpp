// Attention and rotary embeddings. The softmax's own rules know how flash kernels round.
#include <core/builder.hpp>

#include <cmath>

namespace twinstep {
namespace {

/// Each head of keys or values, once for each query head that shares it.
Tensor shared_heads(const OpCall& call, std::string_view name, Tensor x, Tensor query) {
  if (x.dim() != query.dim() || x.dim() < 2) {
    call.fail(text("query is {} but {} is {}; they need as many axes, and at least 2",
                   describe(query.shape()), name, describe(x.shape())));
  }
  if (x.dim() == 2 || peek(x.size(-3)) == peek(query.size(-3))) return x;
  if (peek(x.size(-3)) == 0 || peek(query.size(-3)) % peek(x.size(-3)) != 0) {
    call.fail(text("query is {} but {} is {}; its heads, on axis -3, must divide the query's",
                   describe(query.shape()), name, describe(x.shape())));
  }
  return repeat_interleave(x, query.size(-3) / x.size(-3), -3);
}

/// Which keys each query sees. No tensor if it sees all.
Tensor visible_keys(const detail::AttentionSettings& settings, Dim queries, Dim keys) {
  Tensor visible;
  const auto limit = [&](Tensor to) { visible = visible.defined() ? visible & to : to; };
  if (settings.mask.defined() && node(settings.mask).integer) limit(settings.mask);
  if (!settings.causal && !settings.before) return visible;
  const Tensor position =
      arange(queries).unsqueeze(1) + (settings.bottom_right ? keys - queries : 0);
  const Tensor ahead = arange(keys) - position;
  if (settings.causal) limit(ahead <= 0);
  if (settings.before) limit(-ahead <= *settings.before);
  if (settings.after) limit(ahead <= *settings.after);
  return visible;
}

}  // namespace

Tensor scaled_dot_product_attention(Operand query, Operand key, Operand value,
                                    const AttentionOptions& options) {
  const OpCall call("scaled_dot_product_attention", query);
  const detail::AttentionSettings& settings = options.settings();
  const Tensor keys = shared_heads(call, "key", key, query);
  const Tensor values = shared_heads(call, "value", value, query);
  if (peek(query.size(-1)) != peek(key.size(-1)) || peek(key.size(-2)) != peek(value.size(-2))) {
    call.fail(
        text("query is {}, key is {} and value is {}; key needs the width of query and the length "
             "of value",
             describe(query.shape()), describe(key.shape()), describe(value.shape())));
  }
  Tensor scores = matmul(query, keys.transpose(-1, -2));
  scores = scores * (settings.scale.defined() ? settings.scale : rsqrt(query.size(-1)));
  if (settings.soft_cap.defined()) scores = tanh(scores / settings.soft_cap) * settings.soft_cap;
  if (settings.mask.defined()) {
    if (!same_shape(call.broadcast(scores.shape(), settings.mask.shape()), scores.shape())) {
      call.fail(text("attn_mask is {}, which does not broadcast to the scores, {}",
                     describe(settings.mask.shape()), describe(scores.shape())));
    }
    if (!node(settings.mask).integer) scores = scores + settings.mask;
  }
  const Tensor visible = visible_keys(settings, query.size(-2), key.size(-2));
  Tensor weights = masked_softmax(visible.defined() ? where(visible, scores, -HUGE_VAL) : scores);
  if (settings.dropout.defined())
    weights = dropout(weights, settings.dropout, settings.dropout_mask);
  return matmul(weights, values);
}

Tensor rotate_pairs(Operand x, Operand cosines, Operand sines, RotaryPairs pairs) {
  const OpCall call("rotate_pairs", x);
  if (x.dim() == 0 || peek(x.size(-1)) % 2 != 0)
    call.fail(text("x is {}, and needs an even last size", describe(x.shape())));
  const bool halves = pairs == RotaryPairs::halves;
  const int axis = halves ? -2 : -1;
  const Dim count = x.size(-1) / 2;
  Shape shape = with_size(x.shape(), x.dim() - 1, halves ? 2 : count);
  shape.push_back(halves ? count : 2);
  const Tensor first = x.reshape(shape).select(axis, 0);
  const Tensor second = x.reshape(shape).select(axis, 1);
  return stack({first * cosines - second * sines, second * cosines + first * sines}, axis)
      .flatten(-2);
}

Tensor rope(Operand x, Operand positions, Operand base, RotaryPairs pairs) {
  const OpCall call("rope", x);
  const Dim width = x.size(call.axis(-1, x.dim()));
  // An angle in 16 bits would be wrong by a radian after a few hundred positions.
  const Tensor angles =
      in_fp32([&] { return positions.unsqueeze(-1) * pow(base, -2 * arange(width / 2) / width); });
  const Tensor cosines = cos(angles);
  return rotate_pairs(x, cosines, sin(angles), pairs);
}

}  // namespace twinstep
