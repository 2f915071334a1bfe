// What every op uses to add its node and to complain about its arguments.
#pragma once

#include <core/graph.hpp>
#include <core/text.hpp>
#include <twinstep/ops.hpp>

namespace twinstep {

/// The most elements in one tensor: 2 GiB in fp64.
inline constexpr std::int64_t max_elements = std::int64_t{1} << 28;

/// Throws UsageError outside a reference.
Building& building();
StringId intern(Graph& graph, std::string_view string);

/// Marks an op as in progress. If the user called it, new nodes get the user's line.
class OpCall {
 public:
  OpCall(std::string_view name, detail::SourceLine line);
  /// Also checks that `first` is a tensor.
  OpCall(std::string_view name, const Operand& first);
  ~OpCall() { --building_.depth; }
  OpCall(const OpCall&) = delete;
  OpCall& operator=(const OpCall&) = delete;

  /// Throws "NAME: problem (file:line)".
  [[noreturn]] void fail(const std::string& problem) const;
  void need(Tensor tensor) const;
  /// The axis as a non-negative number below `rank`.
  int axis(int given, int rank) const;
  Shape broadcast(const Shape& a, const Shape& b) const;

 private:
  std::string_view name_;
  Building& building_;
};

/// Valid until the next node is added.
Node& node(Tensor tensor);
Tensor add_node(const Op& op, std::initializer_list<Tensor> inputs, const Shape& shape,
                bool integer = false, const Axes& axes = {});
/// An op whose result has the shape of its first input.
Tensor add_like(const Op& op, std::initializer_list<Tensor> inputs, const Axes& axes = {});

bool same_shape(const Shape& a, const Shape& b);
std::string describe(const Shape& shape);
Dim product(const Shape& shape, const Axes& axes);
Axes all_axes(std::size_t rank);

// Pieces of rules that the language does not offer to users.

Tensor make_input(const Shape& shape, bool integer);
/// Inside a decomposition: correct code may keep this value in the activations' dtype.
Tensor stored(Tensor value);
/// Inside a decomposition: a use of `value` that may see it rounded while other uses do not.
Tensor reloaded(Tensor value);
/// Undoes broadcasting.
Tensor sum_to(Tensor gradient, const Shape& shape);
/// PyTorch's gather, for an `index` that has the sizes of `x` on all other axes.
Tensor gather(Tensor x, int axis, Tensor index);

// Each family lists its ops, so that a stored graph can name them.
using OpFamily = std::vector<const Op*>;
OpFamily activation_ops();
OpFamily arithmetic_ops();
OpFamily comparison_ops();
OpFamily indexing_ops();
OpFamily leaf_ops();
OpFamily loss_ops();
OpFamily matrix_ops();
OpFamily normalization_ops();
OpFamily reduction_ops();
OpFamily softmax_ops();
OpFamily view_ops();

}  // namespace twinstep
