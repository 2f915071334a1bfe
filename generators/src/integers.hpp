// The elements of labels, indices, masks and the offsets of packed sequences.
#pragma once

#include <core/model.hpp>

#include "draws.hpp"

namespace twinstep {

void choose_integers(const Port& port, const Chooser& choose);
std::vector<double> make_integers(const Extents& shape, const Port& port, const Choices& choices,
                                  std::uint64_t seed);

void choose_mask(std::string name, const Chooser& choose);
/// `pattern` is the value of that choice.
std::vector<double> make_mask(const Extents& shape, double pattern, std::uint64_t seed);

/// Whether a port's labels are to be the classes that the model finds likeliest.
bool are_predicted(const Port& port, const Choices& choices);
/// Makes them so, except for those that are ignored. `scores` has the classes last.
void predict(std::vector<double>& labels, const Port& port, const Array& scores);

}  // namespace twinstep
