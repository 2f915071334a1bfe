// The state behind a Reference while its body runs.
#pragma once

#include <core/model.hpp>
#include <twinstep/reference.hpp>

#include "builder.hpp"

namespace twinstep::detail {

struct Recording {
  explicit Recording(const ChoiceValues& wished) : wishes(wished) {}

  /// The index of the choice in the model, which is drawn if it is new.
  std::size_t draw(const OpCall& call, Choice domain);
  /// Adds a port for `value`, and returns its index.
  std::size_t declare(const OpCall& call, std::string name, Role role, Tensor value,
                      std::string owner = {}, Range range = Range::any());
  /// Declares "OWNER.SUFFIX", with the owner's shape.
  Tensor declare_beside(const OpCall& call, const std::string& owner, std::string_view suffix,
                        Role role, Range range = Range::any());

  const ChoiceValues& wishes;
  Model model;
  Optimizer optimizer;
  SourceLine optimizer_line;
};

}  // namespace twinstep::detail
