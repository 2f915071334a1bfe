// A contract's constraints, bound to the choices of one case.
#pragma once

#include <generators/cases.hpp>

#include "expression.hpp"

namespace twinstep {

class Constraints {
 public:
  /// A constraint that names something which this case did not draw does not apply to it.
  Constraints(const Contract& contract, const DeviceFacts& facts, const Model& model,
              const Choices& choices);

  std::optional<std::string> first_broken(const Choices& choices) const;

  /// Moves choices to nearby values that meet every constraint, and says whether it found some.
  /// `seed` decides which of them give way first. Those in `fixed` never do.
  bool repair(Choices& choices, const Pins& fixed, std::uint64_t seed) const;

  /// The names that meant nothing in this case.
  const std::vector<std::string>& unknown_names() const { return unknown_; }

 private:
  struct Rule {
    std::string source;
    Expression expression;
    std::vector<std::size_t> variables;
  };
  class Search;

  std::vector<Rule> rules_;
  std::vector<std::string> unknown_;
};

}  // namespace twinstep
