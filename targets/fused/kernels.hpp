// The kernels of `gpt2` and `llama`, in fp32 and bf16. Results come first among the arguments, and
// an optional tensor may be absent. Each kernel adds to the gradients of parameters.
#pragma once

#include <twinstep/composed.hpp>

namespace fused {

using twinstep::Kernel;

/// (y, tokens, table, optional positions)
extern const Kernel encoder;
/// (d_table, optional d_positions, d_y, tokens)
extern const Kernel encoder_backward;

/// (optional sum, y, mean, rstd, x, optional branch, weight, bias, eps): the norm of x + branch.
extern const Kernel add_layer_norm;
/// (d_x, d_weight, d_bias, d_y, optional d_residual, x, mean, rstd, weight, eps)
extern const Kernel add_layer_norm_backward;
/// The same two with no mean and no bias.
extern const Kernel add_rms_norm;
extern const Kernel add_rms_norm_backward;

/// (y, x, weight, bias)
extern const Kernel linear_bias;
/// (y, pre, x, weight, bias): y is the GELU of pre.
extern const Kernel linear_gelu;
/// (d_pre, d_y, pre, weight): back through linear(gelu(pre), weight).
extern const Kernel gelu_linear_backward;
/// (d_bias, d_y)
extern const Kernel bias_backward;

/// (out, lse, q, k, v): causal, on [batch, time, heads, width]. Query heads may share keys.
extern const Kernel attention;
/// (d_q, d_k, d_v, d_out, q, k, v, out, lse)
extern const Kernel attention_backward;

/// (y, x, base) and (d_x, d_y, base), on [batch, time, heads, width].
extern const Kernel rotary;
extern const Kernel rotary_backward;

/// (y, gate_up) and (d_gate_up, d_y, gate_up)
extern const Kernel swiglu;
extern const Kernel swiglu_backward;

inline constexpr int ignored_label = -100;
/// (loss, d_logits, logits, labels, share): the rows' cross entropies, each times `share`.
extern const Kernel classifier;

/// (squares, gradients)
extern const Kernel gradient_squares;
/// (weights or none, masters, first moments, second moments, gradients, squares, max_norm, lr,
/// beta1, beta2, eps, weight_decay, step)
extern const Kernel clipped_adamw;

/// Clips the gradients by their joint norm, and applies AdamW. Vectors get no weight decay.
void clip_and_update(twinstep::Composition& c);

}  // namespace fused
