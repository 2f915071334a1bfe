// TWINSTEP_KERNEL: a launcher with a reference of its own.
#pragma once

#include <twinstep/device_tensor.hpp>
#include <twinstep/target.hpp>

#include <string>
#include <variant>

namespace twinstep {

/// What a kernel is called with: a tensor, a list of them, a number, a scalar that is computed from
/// hyperparameters, or an option's value.
class Argument {
  using Line = detail::SourceLine;

 public:
  using Value = std::variant<DeviceTensor, std::vector<DeviceTensor>, double, Tensor, std::string>;

  Argument(DeviceTensor tensor, Line line = {}) : value_(std::move(tensor)), line_(line) {}
  Argument(std::vector<DeviceTensor> list, Line line = {}) : value_(std::move(list)), line_(line) {}
  template <class Number, std::enable_if_t<std::is_arithmetic_v<Number>, int> = 0>
  Argument(Number number, Line line = {}) : value_(static_cast<double>(number)), line_(line) {}
  Argument(Tensor scalar, Line line = {}) : value_(scalar), line_(line) {}
  Argument(std::string option, Line line = {}) : value_(std::move(option)), line_(line) {}
  Argument(const char* option, Line line = {}) : value_(std::string(option)), line_(line) {}

  const Value& value() const { return value_; }
  Line line() const { return line_; }

 private:
  Value value_;
  Line line_;
};

class Kernel {
 public:
  Kernel(Target target) : target_(target) {}

  /// Inside a composed call. The arguments are those that `launch` names. The reference's sizes
  /// follow from their shapes, and its flags from which tensors are there.
  template <class... Rest>
  void operator()(const Argument& first, const Rest&... rest) const {
    call({first, rest...});
  }

 private:
  void call(const std::vector<Argument>& arguments) const;

  Target target_;
};

struct Vjp {
  const char* forward;
};

/// As a kernel's reference: the gradients of the reference `forward`. The kernel takes those of its
/// inputs, outputs and "OUTPUT.grad" that it needs, and writes "INPUT.grad".
inline Vjp vjp_of(const char* forward) { return {forward}; }

namespace detail {
Target register_kernel(const char* name, const char* reference, SourceLine line = {});
Target register_kernel(const char* name, Vjp reference, SourceLine line = {});
}  // namespace detail

}  // namespace twinstep

/// Defines the twinstep::Kernel `name`, which is also the target "kernel/NAME". `reference` is the
/// name of one in the same module, or `vjp_of` that. Terms of its contract follow, and `.launch()`.
/// Other files declare it as `extern const twinstep::Kernel name;`.
#define TWINSTEP_KERNEL(name, reference) \
  extern const ::twinstep::Kernel name;  \
  const ::twinstep::Kernel name = ::twinstep::detail::register_kernel(#name, reference)
