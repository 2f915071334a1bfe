#include "values.hpp"

#include <core/hash.hpp>

#include <cmath>

namespace twinstep {
namespace {

enum class Pattern { normal, integers, positive, sparse, outliers };
enum class Labels { uniform, same, last };
enum class Ignored { none, some, all };

double unit(std::uint64_t bits) { return static_cast<double>(bits >> 11) * 0x1p-53; }

/// Bell-shaped with variance 1, as the sum of three uniform draws. The factor, which is no power of
/// two, fills the low bits.
double bell(std::uint64_t bits) {
  constexpr std::uint64_t mask = (1 << 21) - 1;
  const auto sum = static_cast<double>((bits & mask) + (bits >> 21 & mask) + (bits >> 42 & mask));
  return (sum - 1.5 * mask) * (2.0 / mask);
}

double shaped(Pattern pattern, std::uint64_t bits) {
  const double value = bell(bits);
  switch (pattern) {
    case Pattern::integers: return std::round(1.5 * value) + 0.0;
    case Pattern::positive: return std::abs(value);
    case Pattern::sparse: return scramble(bits) % 4 == 0 ? value : 0;
    case Pattern::outliers: return scramble(bits) % 32 == 0 ? 30 * value : value;
    default: return value;
  }
}

template <class Element>
std::vector<double> tabulate(const Extents& shape, std::uint64_t seed, Element element) {
  std::vector<double> values;
  values.reserve(element_count(shape));
  const auto fill = [&](const auto& self, std::size_t axis, std::uint64_t key) -> void {
    if (axis == shape.size()) return values.push_back(element(key));
    for (std::int64_t index = 0; index < shape[axis]; ++index) {
      self(self, axis + 1, scramble(key + (index + 1) * 0x9e3779b97f4a7c15));
    }
  };
  fill(fill, 0, seed);
  return values;
}

double setting(const Choices& choices, const Port& port, const char* suffix, double otherwise) {
  const Choice* choice = find_choice(choices, port.name + suffix);
  return choice != nullptr ? choice->value : otherwise;
}

std::vector<double> make_labels(const Extents& shape, const Port& port, const Choices& choices,
                                std::uint64_t seed) {
  const auto pattern = static_cast<Labels>(setting(choices, port, ".values", 0));
  const auto ignored = static_cast<Ignored>(setting(choices, port, ".ignored", 0));
  const double last = port.high.value_or(0);
  return tabulate(shape, seed, [&](std::uint64_t bits) {
    if (ignored == Ignored::all || (ignored == Ignored::some && scramble(bits) % 3 == 0)) {
      return static_cast<double>(port.ignore_index.value_or(0));
    }
    if (pattern == Labels::last) return last;
    return std::floor(unit(pattern == Labels::same ? seed : bits) * (last + 1));
  });
}

}  // namespace

std::vector<Draw> value_draws(const Port& port) {
  const auto scale = [&] {
    return Draw{real_choice(port.name + ".scale", 1, 0, 1e30), Style::scale};
  };
  switch (port.role) {
    case Role::labels: {
      std::vector<Draw> draws{
          {option_choice(port.name + ".values", {"uniform", "same", "last"}), Style::rare}};
      if (port.ignore_index)
        draws.push_back({option_choice(port.name + ".ignored", {"none", "some", "all"})});
      return draws;
    }
    case Role::input:
    case Role::parameter:
    case Role::upstream:
      if (port.low && port.high) return {};
      return {{option_choice(port.name + ".values",
                             {"normal", "integers", "positive", "sparse", "outliers"}),
               Style::rare},
              scale(),
              {real_choice(port.name + ".offset", 0, -1e30, 1e30), Style::offset}};
    case Role::gradient:
    case Role::state: return {scale()};
    default: return {};
  }
}

std::vector<double> make_values(const Model& model, const Port& port, const Choices& choices,
                                std::uint64_t seed) {
  const Extents shape = shape_of(model, port);
  if (port.role == Role::labels) return make_labels(shape, port, choices, seed);
  if (port.low && port.high) {
    return tabulate(shape, seed, [&](std::uint64_t bits) {
      return *port.low + unit(bits) * (*port.high - *port.low);
    });
  }
  const auto pattern = static_cast<Pattern>(setting(choices, port, ".values", 0));
  const double scale = setting(choices, port, ".scale", 1);
  const double offset = setting(choices, port, ".offset", 0);
  // Weights start as initialisers make them, so that activations keep their size with depth.
  // Gradients and state start at the size that such a model gives them.
  double base = port.role == Role::gradient || port.role == Role::state ? 0.1 : 1;
  if (port.role == Role::parameter && shape.size() > 1)
    base /= std::sqrt(static_cast<double>(shape.back()));
  return tabulate(shape, seed, [&](std::uint64_t bits) {
    const double value = base * (offset + scale * shaped(pattern, bits));
    // State that cannot be negative is a second moment.
    if (port.low) return *port.low + (port.role == Role::state ? value * value : std::abs(value));
    return port.high ? *port.high - std::abs(value) : value;
  });
}

}  // namespace twinstep
