// Says what the wrong elements of several failing cases have in common.
#pragma once

#include <core/case.hpp>
#include <core/verdict.hpp>

namespace twinstep {

/// One wrong tensor of one case.
struct Specimen {
  Array actual;
  std::vector<double> expected;
  std::vector<double> allowed;
  std::vector<double> before;      ///< Empty unless the call updates the tensor.
  std::vector<std::string> sizes;  ///< By axis, as the reference spells them.
  std::map<std::string, double> dims;
  std::map<std::string, double> hyperparameters;
};

/// `step` is the one in which the case failed.
Specimen make_specimen(const Case& subject, int step, const std::string& tensor,
                       const Evidence& evidence);

/// Statements that hold for every specimen, and that at least two are large enough to have refuted.
std::vector<std::string> diagnose(const std::vector<Specimen>& specimens);

}  // namespace twinstep
