// Composed targets: explicit code on tensor handles, which runs on a device or is captured as a
// graph. They link libtwinstep_runtime.a and cuBLAS.
#pragma once

#include <twinstep/kernel.hpp>
#include <twinstep/twinstep.hpp>

namespace twinstep {

namespace detail {
class Backend;
}

/// The argument of a composed call. The call may use kernels, `gemm`, and every op of the reference
/// language. It never sees a value, so what it does depends only on sizes and options.
class Composition {
  using Line = detail::SourceLine;

 public:
  explicit Composition(detail::Backend& backend) : backend_(backend) {}

  DType dtype() const;
  int dim(std::string_view name) const;
  bool flag(std::string_view name) const;
  std::string option(std::string_view name) const;
  /// Scalars on the host. What is computed from them alone stays there, in fp64.
  Tensor hyper(std::string_view name, Line line = {});
  Tensor step_number(Line line = {});

  /// The names of the parameters, in the reference's order.
  std::vector<std::string> params() const;
  /// Any tensor of the reference by its full name, such as "x", "loss" or "w.exp_avg".
  DeviceTensor tensor(std::string_view name);
  DeviceTensor grad(std::string_view name) { return state(name, "grad"); }
  DeviceTensor state(std::string_view name, std::string_view slot);
  /// The fp32 master copy of a parameter. For one stored in fp32, that is the parameter itself.
  DeviceTensor master(std::string_view name);

  /// New memory with no values, by default in the case's dtype. Reports call it `name`.
  DeviceTensor empty(std::string_view name, DeviceTensor::Sizes shape, Line line = {});
  DeviceTensor empty(std::string_view name, DeviceTensor::Sizes shape, DType dtype, Line line = {});
  /// New memory in the case's dtype, or in i32 for integers, that holds `value`.
  DeviceTensor store(std::string_view name, Operand value);
  DeviceTensor store(std::string_view name, Operand value, DType dtype);

 private:
  detail::Backend& backend_;
};

/// Any function of a `Composition&`.
class ComposedCall {
 public:
  template <class Function, std::enable_if_t<!std::is_invocable_v<Function&, Step&> &&
                                                 !std::is_same_v<Function, ComposedCall>,
                                             int> = 0>
  ComposedCall(Function function) : function_(std::move(function)) {}

  void operator()(Composition& composition) const { function_(composition); }

 private:
  std::function<void(Composition&)> function_;
};

}  // namespace twinstep
