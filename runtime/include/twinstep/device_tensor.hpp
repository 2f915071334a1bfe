// Handles on device memory, for composed targets.
#pragma once

#include <twinstep/dtype.hpp>
#include <twinstep/tensor.hpp>

#include <memory>
#include <vector>

namespace twinstep {

namespace detail {
struct View;
}

/// A view of device memory. Copies and views share that memory, which lives as long as one of them.
/// Where an op takes a Tensor, it stands for the values that it holds at that moment.
class DeviceTensor {
  using Line = detail::SourceLine;

 public:
  using Sizes = std::vector<std::int64_t>;

  /// No tensor, as for a kernel's absent bias.
  DeviceTensor() = default;
  /// Memory that stays the caller's. `strides` count elements, and are row-major by default.
  static DeviceTensor wrap(const void* first, DType dtype, Sizes shape, Sizes strides = {});

  bool defined() const { return view_ != nullptr; }
  DType dtype() const;
  const Sizes& shape() const;
  const Sizes& strides() const;
  int dim() const { return static_cast<int>(shape().size()); }
  std::int64_t size(int axis, Line line = {}) const;
  std::int64_t numel() const;
  /// Only for a program's own use. Inside a composed call, only kernels may have addresses.
  void* data(Line line = {}) const;

  /// These have PyTorch's semantics, and never copy.
  DeviceTensor view(Sizes shape, Line line = {}) const;
  DeviceTensor permute(const std::vector<int>& order, Line line = {}) const;
  DeviceTensor transpose(int first, int second, Line line = {}) const;
  DeviceTensor t(Line line = {}) const { return transpose(-2, -1, line); }
  DeviceTensor narrow(int axis, std::int64_t start, std::int64_t length, Line line = {}) const;
  DeviceTensor select(int axis, std::int64_t index, Line line = {}) const;

  /// Inside a composed call: stores a value, broadcast to this shape and rounded to this dtype.
  void assign(Operand value) const;
  void operator+=(Operand value) const;
  void operator-=(Operand value) const;
  void operator*=(Operand value) const;
  operator Tensor() const;

 private:
  friend struct detail::View;
  std::shared_ptr<const detail::View> view_;
};

/// c = alpha * matmul(a, b) + beta * c, on cuBLAS and with fp32 sums.
void gemm(const DeviceTensor& c, const DeviceTensor& a, const DeviceTensor& b, double beta = 0,
          double alpha = 1, detail::SourceLine line = {});

}  // namespace twinstep
