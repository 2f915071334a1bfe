#include "draws.hpp"

#include <core/hash.hpp>

#include <rapidcheck.h>

#include <algorithm>

namespace twinstep {
namespace {

using Integers = rc::Gen<std::int64_t>;

/// At this size, RapidCheck's ranges are used in full.
template <class T>
T sample(const rc::Gen<T>& generator, std::uint64_t seed) {
  return generator(rc::Random(seed), rc::kNominalSize).value();
}

Integers between(std::int64_t low, std::int64_t high) { return rc::gen::inRange(low, high + 1); }

/// Both sides of each power of two from 16 up, where warps, tiles and blocks end.
std::vector<std::int64_t> edges(std::int64_t low, std::int64_t high) {
  std::vector<std::int64_t> sizes;
  for (std::int64_t power = 16; power - 1 <= high; power *= 2) {
    for (const std::int64_t size : {power - 1, power, power + 1}) {
      if (size >= low && size <= high) sizes.push_back(size);
    }
  }
  return sizes;
}

Integers sizes(std::int64_t low, std::int64_t high) {
  const std::vector<std::int64_t> at_edges = edges(low, high);
  const Integers any = between(low, high);
  const Integers odd =
      rc::gen::map(any, [high](std::int64_t size) { return std::min(size | 1, high); });
  return rc::gen::weightedOneOf<std::int64_t>({
      {3, rc::gen::just(low)},
      {4, between(low, std::min(high, low + 7))},
      {3, between(low, std::min(high, low + 39))},
      {6, at_edges.empty() ? any : rc::gen::elementOf(at_edges)},
      {2, odd},
      {1, any},
      {1, rc::gen::just(high)},
  });
}

/// Rounds to three digits, so that a report is easy to read. Only exact operations are used: a
/// library's pow may differ between CPUs.
double three_digits(double value) {
  if (value == 0) return 0;
  double scale = 1;
  while (std::abs(value) * scale < 100) scale *= 10;
  return std::round(value * scale) / scale;
}

/// Usual, anywhere, or close to either end by a few orders of magnitude: rates are near their low
/// end, and betas near their high one.
double real_value(const Choice& choice, std::uint64_t seed) {
  static const auto places =
      rc::gen::weightedElement<int>({{3, 0}, {4, 1}, {2, 2}, {1, 3}, {1, 4}});
  static const auto fractions = between(1, 1000);
  static const auto decades = rc::gen::element(0.1, 0.01, 0.001);
  const double span =
      (choice.high - choice.low) * static_cast<double>(sample(fractions, derive(seed, 1))) / 1000;
  const double near = span * sample(decades, derive(seed, 2));
  switch (sample(places, seed)) {
    case 0: return choice.simplest;
    case 1: return three_digits(choice.low + span);
    case 2: return three_digits(choice.low + near);
    case 3: return three_digits(choice.high - near);
    default: return choice.low;
  }
}

double natural_value(const Choice& choice, std::uint64_t seed) {
  const auto low = static_cast<std::int64_t>(choice.kind == ChoiceKind::real ? 0 : choice.low);
  const auto high = static_cast<std::int64_t>(choice.kind == ChoiceKind::real ? 0 : choice.high);
  if (choice.kind == ChoiceKind::real) return real_value(choice, seed);
  // A short range, such as a number of layers, has no edges to favour.
  const bool even = choice.kind != ChoiceKind::size || high - low < 4;
  return static_cast<double>(sample(even ? between(low, high) : sizes(low, high), seed));
}

}  // namespace

Drawer::Drawer(std::uint64_t seed, std::size_t tensors) : seed_(seed) {
  // Tame cases keep the envelope tight; wild ones cross several unusual values. Past a few
  // tensors, the number of unusual ones stays level, or one of them would drown every case.
  static const auto levels = rc::gen::weightedElement<int>({{1, 0}, {2, 200}, {2, 450}});
  constexpr std::size_t few = 3;
  wildness_ =
      static_cast<int>(sample(levels, derive(seed, "wildness")) * few / std::max(tensors, few));
}

double Drawer::operator()(const Choice& choice, Style style) const {
  static const auto chances = between(0, 999);
  static const auto scales = rc::gen::element(1e-5, 1e-3, 0.01, 0.1, 4.0, 10.0, 30.0, 100.0);
  static const auto offsets =
      rc::gen::element(1.0, -1.0, 10.0, -10.0, 100.0, -100.0, 1000.0, -1000.0);
  static const auto first_steps = rc::gen::weightedOneOf<std::int64_t>(
      {{3, rc::gen::just<std::int64_t>(1)}, {5, between(2, 10)}, {1, between(11, 1000)}});
  if (choice.low == choice.high) return choice.low;
  const std::uint64_t seed = derive(seed_, choice.name);
  if (style == Style::natural) return nearest_allowed(choice, natural_value(choice, seed));
  if (style == Style::first_step) return static_cast<double>(sample(first_steps, seed));
  if (sample(chances, derive(seed, 0)) >= wildness_) return choice.simplest;
  if (style == Style::rare) {
    return static_cast<double>(sample(between(1, static_cast<std::int64_t>(choice.high)), seed));
  }
  return nearest_allowed(choice, sample(style == Style::scale ? scales : offsets, seed));
}

std::vector<std::int64_t> smaller_sizes(const Choice& choice) {
  const auto low = static_cast<std::int64_t>(choice.low);
  const std::int64_t present = choice.integer();
  std::vector<std::int64_t> candidates = edges(low, present - 1);
  for (std::int64_t size = low; size < present && size < low + 5; ++size)
    candidates.push_back(size);
  rc::seq::forEach(rc::shrink::towards(present, low),
                   [&](std::int64_t size) { candidates.push_back(size); });
  std::sort(candidates.begin(), candidates.end());
  candidates.erase(std::unique(candidates.begin(), candidates.end()), candidates.end());
  return candidates;
}

}  // namespace twinstep
