// Makes a reference's model suit tensors that already exist.
#pragma once

#include <core/model.hpp>

namespace twinstep {

using Shapes = std::map<std::string, Extents, std::less<>>;

struct Fit {
  Model model;
  /// The choices that were neither given nor follow from the tensors. They are at their simplest.
  std::vector<std::string> assumed;
};

/// Finds the sizes, options and counts at which the reference has tensors of these names and
/// shapes. `build` must take wishes outside the domain. Throws UsageError if there are none, or if
/// the shapes leave a size open.
Fit fit_model(const ModelBuilder& build, const Shapes& shapes, ChoiceValues known);

/// The model of a kernel that takes these arguments, out of the tensors of a reference. The
/// outputs that a vjp takes become saved tensors.
Model kernel_model(Model model, const std::vector<std::string>& arguments, bool is_vjp);

}  // namespace twinstep
