// TWINSTEP_REFERENCE: forward code, and the domain of its inputs.
#pragma once

#include <twinstep/tensor.hpp>

#include <functional>
#include <limits>
#include <string>
#include <vector>

namespace twinstep {
namespace detail {
struct Recording;
}

/// A closed interval of values. A single number stands for itself.
struct Range {
  Range(double only) : low(only), high(only) {}
  Range(double from, double to) : low(from), high(to) {}
  static Range any() { return {-infinity, infinity}; }
  static Range at_least(double from) { return {from, infinity}; }

  double low;
  double high;

 private:
  static constexpr double infinity = std::numeric_limits<double>::infinity();
};

/// A drawn option. Reading it records that the graph holds only for this value.
class Option {
 public:
  /// False for a flag that is off, and for the first value of any other option.
  explicit operator bool() const;
  bool operator==(std::string_view value) const;
  bool operator!=(std::string_view value) const { return !(*this == value); }

 private:
  friend class Reference;
  Option(detail::Recording& recording, std::size_t choice)
      : recording_(&recording), choice_(choice) {}
  detail::Recording* recording_;
  std::size_t choice_;
};

/// While it lives, new tensors, parameters and nodes are named "NAME.INDEX." and then their own.
class [[nodiscard]] Scope {
 public:
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope();

 private:
  friend class Reference;
  explicit Scope(std::string_view name);
  std::int32_t outer_;
};

class Update;

/// Writes one optimizer step in the reference language. See <twinstep/optimizers.hpp>.
using Optimizer = std::function<void(Update&)>;

/// The argument of a reference's body. The body runs once per case, and draws as it goes.
/// Drawing a name again gives the same value.
class Reference {
  using Line = detail::SourceLine;

 public:
  explicit Reference(detail::Recording& recording) : recording_(recording) {}

  /// Draws a size from `low` to `high`, both included.
  Dim dim(std::string_view name, Dim low, Dim high, Line line = {});
  /// Names a computed size, so that targets and constraints can use it.
  Dim dim(std::string_view name, Dim computed);
  Option flag(std::string_view name, Line line = {});
  Option option(std::string_view name, const std::vector<std::string>& values, Line line = {});
  /// A scalar that the target gets on the host. Cases shrink towards `usual`.
  Tensor hyper(std::string_view name, double usual, Range range, Line line = {});
  /// The same, but it may change from step to step.
  Tensor schedule(std::string_view name, double usual, Range range, Line line = {});

  /// Data that changes with every batch.
  Tensor input(std::string_view name, const Shape& shape, Range range = Range::any(),
               Line line = {});
  /// An input that a mask has been applied to: some of its elements may be -inf.
  Tensor masked_input(std::string_view name, const Shape& shape, Line line = {});
  /// Integers from 0 to `classes` - 1: labels, tokens, indices or lengths.
  Tensor labels(std::string_view name, const Shape& shape, Dim classes, Line line = {});
  /// Zeros and ones, in the patterns that masks have.
  Tensor mask(std::string_view name, const Shape& shape, Line line = {});
  /// Where each of `count` packed sequences starts, and then `total`. Some may be empty.
  Tensor offsets(std::string_view name, Dim count, Dim total, Line line = {});
  /// Each integer below `count`, once.
  Tensor permutation(std::string_view name, Dim count, Line line = {});
  /// Its gradient is checked, as "NAME.grad", and the optimizer updates it.
  Tensor param(std::string_view name, const Shape& shape, Range range = Range::any(),
               Line line = {});
  /// A parameter that gets no gradient, and that no call may change.
  Tensor frozen(std::string_view name, const Shape& shape, Range range = Range::any(),
                Line line = {});
  /// State that is no parameter, such as running statistics.
  Tensor buffer(std::string_view name, const Shape& shape, Range range = Range::any(),
                Line line = {});
  /// What a training step leaves in a buffer. Inside an optimizer, what the update leaves there.
  void assign(Tensor buffer, Operand value);
  /// Has the gradient of an input checked too, and returns that input.
  Tensor requires_grad(Operand input);

  /// The scalar that is differentiated. It is checked as "loss".
  void loss(Operand value);
  /// A checked result. With no loss, backward starts from a random gradient, "NAME.grad".
  void output(std::string_view name, Operand value);
  /// Backward starts from this scalar, a hyperparameter or a buffer, and the update divides by it.
  /// An update that finds a gradient which is not finite leaves parameters and state as they are.
  void scale_loss(Operand scale);
  /// Applies to every parameter, wherever in the body it is given. Several run in turn.
  void optimizer(Optimizer step, Line line = {});

  Scope scope(std::string_view name);
  Scope scope(std::string_view name, std::int64_t index);

 private:
  detail::Recording& recording_;
};

namespace detail {
bool register_reference(const char* name, void (*body)(Reference&), SourceLine line = {});
}

}  // namespace twinstep

/// Defines the reference `name`. The body follows, and gets a twinstep::Reference called `r`.
// NOLINTBEGIN(bugprone-macro-parentheses): `r` is a parameter's name.
#define TWINSTEP_REFERENCE(name, r)                                              \
  static void twinstep_reference_##name(::twinstep::Reference&);                 \
  [[maybe_unused]] static const bool twinstep_registered_##name =                \
      ::twinstep::detail::register_reference(#name, &twinstep_reference_##name); \
  static void twinstep_reference_##name(::twinstep::Reference& r)
// NOLINTEND(bugprone-macro-parentheses)
