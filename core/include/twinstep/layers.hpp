// Layers and activations. They have PyTorch's names, defaults and semantics.
#pragma once

#include <twinstep/tensor.hpp>

#include <optional>
#include <string>

namespace twinstep {

/// `weight` is [out, in].
Tensor linear(Operand x, Operand weight, Tensor bias = {});
Tensor embedding(Operand indices, Operand weight);

enum class Approximate { none, tanh };
Tensor relu(Operand x);
Tensor leaky_relu(Operand x, Operand negative_slope = 0.01);
Tensor gelu(Operand x, Approximate approximate = Approximate::none);
Tensor silu(Operand x);
Tensor softplus(Operand x);
Tensor logsigmoid(Operand x);
Tensor softmax(Operand x, int axis);
Tensor log_softmax(Operand x, int axis);

/// The target draws the mask, and writes it to the tensor `mask`: not zero where an element is
/// kept. `p` is a number or a hyperparameter. In a target's `evaluate`, nothing is dropped.
Tensor dropout(Operand x, Operand p, std::string_view mask = "mask");

Tensor layer_norm(Operand x, const Shape& normalized_shape, Tensor weight = {}, Tensor bias = {},
                  Operand eps = 1e-5);
/// The default `eps` is PyTorch's for fp32.
Tensor rms_norm(Operand x, const Shape& normalized_shape, Tensor weight = {},
                Operand eps = 0x1p-23);
/// `x` is [N, C, ...].
Tensor group_norm(Operand x, Dim groups, Tensor weight = {}, Tensor bias = {}, Operand eps = 1e-5);
/// The running statistics are buffers, or no tensors. Training updates them, and a target's
/// `evaluate` normalises by them.
Tensor batch_norm(Operand x, Tensor running_mean, Tensor running_var, Tensor weight = {},
                  Tensor bias = {}, Operand momentum = 0.1, Operand eps = 1e-5);

namespace detail {
struct WindowSettings {
  Shape stride;
  Shape padding{0};
  Shape dilation{1};
  Dim groups = 1;
};

struct AttentionSettings {
  Tensor mask;
  bool causal = false;
  bool bottom_right = false;
  std::optional<Dim> before;
  std::optional<Dim> after;
  Tensor scale;
  Tensor soft_cap;
  Tensor dropout;
  std::string dropout_mask;
};
}  // namespace detail

/// How the window of a convolution or a pooling moves. One size serves every axis.
class WindowOptions {
 public:
  /// By default 1 for a convolution, and the window's size for a pooling.
  WindowOptions& stride(const Shape& sizes) { return settings_.stride = sizes, *this; }
  WindowOptions& padding(const Shape& sizes) { return settings_.padding = sizes, *this; }
  WindowOptions& dilation(const Shape& sizes) { return settings_.dilation = sizes, *this; }
  WindowOptions& groups(Dim count) { return settings_.groups = count, *this; }

  const detail::WindowSettings& settings() const { return settings_; }

 private:
  detail::WindowSettings settings_;
};

/// `x` is [N, C, ...], and `weight` is [out, C / groups, ...].
Tensor conv1d(Operand x, Operand weight, Tensor bias = {}, const WindowOptions& options = {});
Tensor conv2d(Operand x, Operand weight, Tensor bias = {}, const WindowOptions& options = {});
Tensor max_pool1d(Operand x, const Shape& kernel_size, const WindowOptions& options = {});
Tensor max_pool2d(Operand x, const Shape& kernel_size, const WindowOptions& options = {});
/// The padding counts towards each mean.
Tensor avg_pool1d(Operand x, const Shape& kernel_size, const WindowOptions& options = {});
Tensor avg_pool2d(Operand x, const Shape& kernel_size, const WindowOptions& options = {});

class AttentionOptions {
 public:
  /// Integers, which are not zero where a key takes part, or reals, which are added to the scores.
  AttentionOptions& attn_mask(Tensor mask) { return settings_.mask = mask, *this; }
  AttentionOptions& is_causal(bool on = true) { return settings_.causal = on, *this; }
  /// A query sees this many keys before its own position, and this many after it.
  AttentionOptions& window(Dim before, Dim after) {
    return settings_.before = before, settings_.after = after, *this;
  }
  /// The last query has the position of the last key, as in FlashAttention. By default the first
  /// has that of the first.
  AttentionOptions& bottom_right(bool on = true) { return settings_.bottom_right = on, *this; }
  AttentionOptions& scale(Operand factor) { return settings_.scale = factor, *this; }
  /// Scaled scores s become cap * tanh(s / cap), before any mask applies.
  AttentionOptions& soft_cap(Operand cap) { return settings_.soft_cap = cap, *this; }
  AttentionOptions& dropout(Operand p, std::string_view mask = "mask") {
    return settings_.dropout = p, settings_.dropout_mask = mask, *this;
  }

  const detail::AttentionSettings& settings() const { return settings_; }

 private:
  detail::AttentionSettings settings_;
};

/// Each is [..., heads, length, width], or has no heads. Several query heads in a row may share a
/// head of `key` and `value`. A query that sees no key gives zeros.
Tensor scaled_dot_product_attention(Operand query, Operand key, Operand value,
                                    const AttentionOptions& options = {});

/// Which elements of a row of width D are turned together.
enum class RotaryPairs {
  halves,      ///< i and i + D / 2, as in GPT-NeoX.
  interleaved  ///< 2i and 2i + 1, as in GPT-J.
};
/// Turns pair i by the angle position * base^(-2i / D). `positions` broadcasts to `x` without its
/// last axis.
Tensor rope(Operand x, Operand positions, Operand base = 10000.0,
            RotaryPairs pairs = RotaryPairs::halves);
/// The same from tables, with one entry for each pair.
Tensor rotate_pairs(Operand x, Operand cosines, Operand sines,
                    RotaryPairs pairs = RotaryPairs::halves);

}  // namespace twinstep
