// Losses. They have PyTorch's names, defaults and semantics.
#pragma once

#include <twinstep/tensor.hpp>

#include <optional>

namespace twinstep {

/// `batchmean` divides the sum by the first size.
enum class Reduction { none, mean, sum, batchmean };

namespace detail {
struct ClassLossSettings {
  std::optional<std::int64_t> ignore_index;
  Reduction reduction = Reduction::mean;
  Tensor weight;
  Tensor label_smoothing;
};
}  // namespace detail

class CrossEntropyOptions {
 public:
  /// Rows with this label add nothing. Once it is given, the generated labels include it.
  CrossEntropyOptions& ignore_index(std::int64_t label) {
    return settings_.ignore_index = label, *this;
  }
  CrossEntropyOptions& reduction(Reduction kind) { return settings_.reduction = kind, *this; }
  /// One for each class. A mean then divides by the sum of the labels' weights.
  CrossEntropyOptions& weight(Tensor weights) { return settings_.weight = weights, *this; }
  CrossEntropyOptions& label_smoothing(Operand share) {
    return settings_.label_smoothing = share, *this;
  }

  const detail::ClassLossSettings& settings() const { return settings_; }

 private:
  detail::ClassLossSettings settings_;
};

/// `logits` is [C], [N, C] or [N, C, ...]; `labels` has that shape without C.
Tensor cross_entropy(Operand logits, Operand labels, const CrossEntropyOptions& options = {});
Tensor nll_loss(Operand log_probabilities, Operand labels, const CrossEntropyOptions& options = {});

Tensor mse_loss(Operand x, Operand target, Reduction reduction = Reduction::mean);
Tensor l1_loss(Operand x, Operand target, Reduction reduction = Reduction::mean);
Tensor binary_cross_entropy(Operand probabilities, Operand target, Tensor weight = {},
                            Reduction reduction = Reduction::mean);
Tensor binary_cross_entropy_with_logits(Operand logits, Operand target, Tensor weight = {},
                                        Reduction reduction = Reduction::mean,
                                        Tensor pos_weight = {});
Tensor kl_div(Operand log_probabilities, Operand target, Reduction reduction = Reduction::mean,
              bool log_target = false);

}  // namespace twinstep
