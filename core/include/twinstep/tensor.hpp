// The values of the reference language.
#pragma once

#include <twinstep/detail/source_line.hpp>
#include <twinstep/dim.hpp>

#include <string_view>

namespace twinstep {
class DeviceTensor;

namespace detail {
struct TensorAccess;
}

/// A node of the graph that the running reference, or composed call, builds. It has no meaning once
/// that has returned. Methods have PyTorch's names and semantics.
class Tensor {
  using Line = detail::SourceLine;

 public:
  /// No tensor, as for an absent bias.
  Tensor() = default;
  bool defined() const { return node_ >= 0; }

  Shape shape() const;
  int dim() const;
  Dim size(int axis, Line line = {}) const;
  Dim numel() const;

  /// Gives the node a name for messages, and returns it.
  Tensor named(std::string_view name) const;

  /// One size may be -1.
  Tensor reshape(const Shape& shape, Line line = {}) const;
  Tensor view(const Shape& shape, Line line = {}) const { return reshape(shape, line); }
  Tensor flatten(int first = 0, int last = -1, Line line = {}) const;
  Tensor unsqueeze(int axis, Line line = {}) const;
  Tensor squeeze(int axis, Line line = {}) const;
  Tensor permute(const Axes& order, Line line = {}) const;
  Tensor transpose(int first, int second, Line line = {}) const;
  /// A size of -1 keeps the present one.
  Tensor expand(const Shape& shape, Line line = {}) const;
  Tensor narrow(int axis, Dim start, Dim length, Line line = {}) const;
  Tensor select(int axis, Dim index, Line line = {}) const;
  Tensor detach(Line line = {}) const;

 private:
  friend struct detail::TensorAccess;
  std::int32_t node_ = -1;
};

/// What an op accepts: a tensor, a number or a size. It also notes the caller's line.
class Operand : public Tensor {
  using Line = detail::SourceLine;

 public:
  Operand(const Tensor& tensor, Line line = {}) : Tensor(tensor), line_(line) {}
  Operand(Dim size, Line line = {});
  /// In a composed target: the values that it holds now.
  Operand(const DeviceTensor& tensor, Line line = {});
  template <class Number, std::enable_if_t<std::is_arithmetic_v<Number>, int> = 0>
  Operand(Number number, Line line = {})
      : Operand(static_cast<double>(number), std::is_integral_v<Number>, line) {}

  Line line() const { return line_; }

 private:
  Operand(double number, bool integer, Line line);
  Line line_;
};

}  // namespace twinstep
