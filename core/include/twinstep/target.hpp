// TWINSTEP_TARGET: an optimized step, and its contract.
#pragma once

#include <twinstep/detail/source_line.hpp>
#include <twinstep/step.hpp>

#include <functional>

namespace twinstep {
namespace detail {
struct TargetDefinition;
}

/// Wherever a method takes `tensors`, that is a name or a pattern such as "*.grad".
class Target {
 public:
  using Call = std::function<void(Step&)>;

  explicit Target(detail::TargetDefinition& definition) : definition_(&definition) {}

  /// The precisions to test, out of f32 (the default), tf32, f16 and bf16.
  Target dtypes(const std::vector<DType>& precisions) const;
  /// By default the loss, the optimizer's state and the parameters' gradients are f32, labels are
  /// i32, and all else has the case's dtype. The last match wins.
  Target store(std::string_view tensors, DType dtype) const;
  /// Stores them in the case's dtype.
  Target store(std::string_view tensors) const;
  /// Each 16-bit parameter has an fp32 copy, "NAME.master", which the update works on.
  Target master_weights() const;
  /// Backward adds to the parameters' gradients. By default it must overwrite them.
  Target accumulates_gradients() const;
  /// tanh and sigmoid may come from the hardware's 11-bit tanh, as under `nvcc --use_fast_math`.
  Target fast_math() const;
  /// These are passed as host pointers.
  Target on_host(std::string_view tensors) const;
  /// A call may destroy these inputs.
  Target may_overwrite(std::string_view tensors) const;

  /// Only cases that meet the condition are made: "B*T*C % 1024 == 0", "dtype == f32 || K >= 8".
  Target require(std::string_view condition) const;
  Target multiple_of(std::string_view dim, int factor) const;

  /// Computes the loss or the outputs, and every gradient.
  Target forward_backward(Call call) const;
  /// Applies the optimizer. It may destroy the gradients.
  Target update(Call call) const;
  /// In place of those two, for a step that never stores its gradients.
  Target step(Call call) const;
  /// Computes the loss or the outputs, and changes nothing else.
  Target evaluate(Call call) const;

  /// Run around each case. Tensors have their shapes by then, but no values.
  Target set_up(Call call) const;
  Target tear_down(Call call) const;
  /// Run once in each process, around all of its cases.
  Target set_up_process(std::function<void()> call) const;
  Target tear_down_process(std::function<void()> call) const;

 private:
  detail::TargetDefinition* definition_;
};

namespace detail {
Target register_target(const char* name, const char* reference, SourceLine line = {});
}

}  // namespace twinstep

/// Registers a target of the reference named by the string `reference`. `name` is a word or a
/// string. Calls of twinstep::Target's methods follow, and then a semicolon.
#define TWINSTEP_TARGET(name, reference)                                 \
  [[maybe_unused]] static const ::twinstep::Target TWINSTEP_DETAIL_JOIN( \
      twinstep_target_, __COUNTER__) = ::twinstep::detail::register_target(#name, reference)
