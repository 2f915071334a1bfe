// Random values for choices, and simpler values to shrink to. RapidCheck supplies both.
#pragma once

#include <core/choices.hpp>

namespace twinstep {

/// How a choice is distributed.
enum class Style {
  natural,     ///< By its kind: sizes favour edges, options are even, reals span their range.
  rare,        ///< An option that is mostly at its simplest.
  scale,       ///< Mostly 1.
  offset,      ///< Mostly 0.
  first_step,  ///< Often 1, and otherwise mostly early.
};

struct Draw {
  Choice choice;
  Style style = Style::natural;
};

/// Draws for one case. Each value depends on the seed and the choice's name and domain alone, so
/// the order of draws does not matter.
class Drawer {
 public:
  /// `tensors` is how many tensors share the case's budget of unusual values.
  Drawer(std::uint64_t seed, std::size_t tensors);
  double operator()(const Choice& choice, Style style = Style::natural) const;

 private:
  std::uint64_t seed_;
  /// The chance in 1000 that a rare option, scale or offset is unusual.
  int wildness_;
};

/// Values below the choice's own that are worth trying, from the smallest up.
std::vector<std::int64_t> smaller_sizes(const Choice& choice);

}  // namespace twinstep
