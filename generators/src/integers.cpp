#include "integers.hpp"

#include "elements.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace twinstep {
namespace {

enum class Labels { uniform, same, first, last, extremes, few, ascending, predicted };
enum class Ignored { none, some, all, most, leading };
enum class Mask { all, none, random, sparse, prefix, suffix, causal, band, rows, blocks };
enum class Lengths { random, even, some_empty, one_long };
enum class Order { shuffled, identity, reversed };

bool is_ignored(Ignored ignored, const Element& element) {
  switch (ignored) {
    case Ignored::none: return false;
    case Ignored::some: return scramble(element.bits) % 3 == 0;
    case Ignored::most: return scramble(element.bits) % 8 != 0;
    // As a prompt is.
    case Ignored::leading:
      return element.column < std::int64_t(scramble(element.row_bits) % element.columns);
    default: return true;
  }
}

std::vector<double> make_labels(const Extents& shape, const Port& port, const Choices& choices,
                                std::uint64_t seed) {
  const auto pattern = static_cast<Labels>(setting(choices, port, ".values"));
  const auto ignored = static_cast<Ignored>(setting(choices, port, ".ignored"));
  const double last = port.high.value_or(0);
  const auto any = [&](std::uint64_t bits) { return std::floor(unit(bits) * (last + 1)); };
  return tabulate(shape, seed, [&](const Element& element) {
    if (is_ignored(ignored, element)) return static_cast<double>(port.ignore_index.value_or(0));
    switch (pattern) {
      case Labels::same: return any(scramble(seed));
      case Labels::first: return 0.0;
      case Labels::last: return last;
      case Labels::extremes: return element.bits % 2 == 0 ? 0 : last;
      case Labels::few: return any(derive(seed, element.bits % 3));
      case Labels::ascending: return std::floor(element.column * (last + 1) / element.columns);
      default: return any(element.bits);
    }
  });
}

std::vector<double> make_offsets(std::int64_t count, double total, Lengths lengths,
                                 std::uint64_t seed) {
  std::vector<double> offsets{0};
  for (std::int64_t index = 1; index < count; ++index) {
    const std::uint64_t bits = step_into(seed, index);
    const double anywhere = std::floor(unit(bits) * (total + 1));
    switch (lengths) {
      case Lengths::even: offsets.push_back(std::floor(total * index / count)); break;
      case Lengths::some_empty:
        offsets.push_back(bits % 2 == 0 ? anywhere : bits % 4 == 1 ? offsets.back() : total);
        break;
      case Lengths::one_long:
        offsets.push_back(std::clamp(bits % 2 == 0 ? 1.0 * index : total - index, 0.0, total));
        break;
      default: offsets.push_back(anywhere);
    }
  }
  offsets.push_back(total);
  std::sort(offsets.begin(), offsets.end());
  return offsets;
}

std::vector<double> make_permutation(std::int64_t count, Order order, std::uint64_t seed) {
  std::vector<double> indices(count);
  std::iota(indices.begin(), indices.end(), 0.0);
  if (order == Order::reversed) std::reverse(indices.begin(), indices.end());
  for (std::int64_t i = 1; order == Order::shuffled && i < count; ++i)
    std::swap(indices[i], indices[step_into(seed, i) % (i + 1)]);
  return indices;
}

}  // namespace

void choose_mask(std::string name, const Chooser& choose) {
  choose(option_choice(std::move(name), {"all", "none", "random", "sparse", "prefix", "suffix",
                                         "causal", "band", "rows", "blocks"}),
         Style::natural);
}

std::vector<double> make_mask(const Extents& shape, double pattern, std::uint64_t seed) {
  return tabulate(shape, seed, [&](const Element& element) {
    const auto length =
        static_cast<std::int64_t>(scramble(element.row_bits) % (element.columns + 1));
    switch (static_cast<Mask>(pattern)) {
      case Mask::all: return true;
      case Mask::none: return false;
      case Mask::random: return element.bits % 2 == 0;
      case Mask::sparse: return element.bits % 8 == 0;
      case Mask::prefix: return element.column < length;
      case Mask::suffix: return element.column >= length;
      case Mask::causal: return element.column <= element.row;
      case Mask::band: return std::abs(element.column - element.row) <= std::int64_t(seed % 8);
      case Mask::rows: return scramble(element.row_bits) % 2 == 0;
      default: return step_into(step_into(seed, element.row / 32), element.column / 32) % 2 == 0;
    }
  });
}

void choose_integers(const Port& port, const Chooser& choose) {
  const std::string name = port.name + ".values";
  switch (port.integers) {
    case Integers::mask:
      choose_mask(name, choose);
      // Whether 1 means "keep" or "drop" is the reference's own affair.
      choose(option_choice(port.name + ".inverted", {"false", "true"}), Style::natural);
      break;
    case Integers::offsets:
      choose(option_choice(name, {"random", "even", "some_empty", "one_long"}), Style::natural);
      break;
    case Integers::permutation:
      choose(option_choice(name, {"shuffled", "identity", "reversed"}), Style::often_plain);
      break;
    case Integers::classes: {
      std::vector<std::string> patterns{"uniform",  "same", "first",    "last",
                                        "extremes", "few",  "ascending"};
      if (port.scores) patterns.emplace_back("predicted");
      choose(option_choice(name, std::move(patterns)), Style::often_plain);
      if (port.ignore_index)
        choose(option_choice(port.name + ".ignored", {"none", "some", "all", "most", "leading"}),
               Style::often_plain);
    }
  }
}

std::vector<double> make_integers(const Extents& shape, const Port& port, const Choices& choices,
                                  std::uint64_t seed) {
  const double pattern = setting(choices, port, ".values");
  switch (port.integers) {
    case Integers::offsets:
      return make_offsets(shape[0] - 1, port.high.value_or(0), static_cast<Lengths>(pattern), seed);
    case Integers::permutation:
      return make_permutation(shape[0], static_cast<Order>(pattern), seed);
    case Integers::classes: return make_labels(shape, port, choices, seed);
    default: break;
  }
  std::vector<double> mask = make_mask(shape, pattern, seed);
  const double inverted = setting(choices, port, ".inverted");
  for (double& value : mask) value = std::abs(value - inverted);
  return mask;
}

bool are_predicted(const Port& port, const Choices& choices) {
  return port.scores && static_cast<Labels>(setting(choices, port, ".values")) == Labels::predicted;
}

void predict(std::vector<double>& labels, const Port& port, const Array& scores) {
  // In fp32, so that the last bits of the oracle, which differ between CPUs, decide nothing.
  const std::vector<double> values = to_doubles(convert(scores, f32));
  auto row = values.begin();
  for (double& label : labels) {
    const auto end = row + scores.shape.back();
    if (label != port.ignore_index) label = static_cast<double>(std::max_element(row, end) - row);
    row = end;
  }
}

}  // namespace twinstep
