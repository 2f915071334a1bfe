// Binds the arguments of a kernel call to the tensors and choices of the kernel's reference.
#pragma once

#include <core/registry.hpp>
#include <twinstep/kernel.hpp>

#include "view.hpp"

namespace twinstep::detail {

/// A kernel at the sizes, options and dtypes of some calls.
struct Signature {
  Model model;
  Stage stage;
  abi::InstanceSpec instance;
  std::vector<std::string> reads;
  std::vector<std::string> writes;
};

struct BoundCall {
  const TargetDefinition& kernel;
  std::string location;
  std::shared_ptr<const Signature> signature{};
  std::map<std::string, DeviceTensor, std::less<>> tensors{};
  std::map<std::string, Tensor, std::less<>> scalars{};

  /// The inputs that the call leaves with no values.
  std::vector<std::string> destroyed() const;
};

/// Throws UsageError for arguments that suit no model of the kernel.
BoundCall bind(const TargetDefinition& kernel, const std::vector<Argument>& arguments,
               DType precision);

/// With no tensors. Throws Breach for layouts that the kernel's contract does not accept.
KernelCall describe_call(const BoundCall& call);

/// The number for a choice of a reference that an argument gives. Throws UsageError if it gives
/// none.
double value_for_choice(const std::string& reference, const std::string& name,
                        const Argument& argument);

}  // namespace twinstep::detail
