// The ops of the reference language. They have PyTorch's names, defaults and semantics.
#pragma once

#include <twinstep/tensor.hpp>

#include <optional>

namespace twinstep {

// Elementwise, with broadcasting.
Tensor operator+(Operand a, Operand b);
Tensor operator-(Operand a, Operand b);
Tensor operator*(Operand a, Operand b);
Tensor operator/(Operand a, Operand b);
Tensor operator-(Operand x);
Tensor pow(Operand base, Operand exponent);
Tensor maximum(Operand a, Operand b);
Tensor minimum(Operand a, Operand b);
Tensor abs(Operand x);
Tensor square(Operand x);
Tensor sqrt(Operand x);
Tensor rsqrt(Operand x);
Tensor exp(Operand x);
Tensor log(Operand x);
Tensor erf(Operand x);
Tensor tanh(Operand x);
Tensor sigmoid(Operand x);
Tensor sin(Operand x);
Tensor cos(Operand x);

// Comparisons give 0 or 1.
Tensor operator==(Operand a, Operand b);
Tensor operator!=(Operand a, Operand b);
Tensor operator<(Operand a, Operand b);
Tensor operator<=(Operand a, Operand b);
Tensor operator>(Operand a, Operand b);
Tensor operator>=(Operand a, Operand b);
Tensor where(Operand condition, Operand if_true, Operand if_false);
Tensor masked_fill(Operand x, Operand mask, Operand value);

/// The integers from 0 to `count` - 1.
Tensor arange(Dim count, detail::SourceLine line = {});

/// The axes of a reduction: one, a list, or by default all.
class Over {
 public:
  Over() = default;
  Over(int axis) : axes_{axis} {}
  Over(std::initializer_list<int> axes) : axes_(axes) {}
  Over(const Axes& axes) : axes_(axes) {}
  const Axes& axes() const { return axes_; }

 private:
  Axes axes_;
};

Tensor sum(Operand x, const Over& over = {}, bool keepdim = false);
Tensor mean(Operand x, const Over& over = {}, bool keepdim = false);
Tensor var(Operand x, const Over& over = {}, int correction = 1, bool keepdim = false);
/// Elements that tie share the gradient evenly.
Tensor amax(Operand x, const Over& over = {}, bool keepdim = false);
Tensor amin(Operand x, const Over& over = {}, bool keepdim = false);
Tensor logsumexp(Operand x, const Over& over, bool keepdim = false);

Tensor matmul(Operand a, Operand b);
/// `weight` is [out, in].
Tensor linear(Operand x, Operand weight, Tensor bias = {});
Tensor embedding(Operand indices, Operand weight);

enum class Approximate { none, tanh };
Tensor relu(Operand x);
Tensor gelu(Operand x, Approximate approximate = Approximate::none);
Tensor silu(Operand x);
Tensor softmax(Operand x, int axis);
Tensor log_softmax(Operand x, int axis);

Tensor layer_norm(Operand x, const Shape& normalized_shape, Tensor weight = {}, Tensor bias = {},
                  Operand eps = 1e-5);
/// The default `eps` is PyTorch's for fp32.
Tensor rms_norm(Operand x, const Shape& normalized_shape, Tensor weight = {},
                Operand eps = 0x1p-23);

enum class Reduction { none, mean, sum };

class CrossEntropyOptions {
 public:
  /// Rows with this label add nothing. Once it is given, the generated labels include it.
  CrossEntropyOptions& ignore_index(std::int64_t label) { return ignore_index_ = label, *this; }
  CrossEntropyOptions& reduction(Reduction kind) { return reduction_ = kind, *this; }

  std::optional<std::int64_t> ignore_index() const { return ignore_index_; }
  Reduction reduction() const { return reduction_; }

 private:
  std::optional<std::int64_t> ignore_index_;
  Reduction reduction_ = Reduction::mean;
};

/// `logits` is [C], [N, C] or [N, C, ...]; `labels` has that shape without C.
Tensor cross_entropy(Operand logits, Operand labels, const CrossEntropyOptions& options = {});

}  // namespace twinstep
