#include <algorithm>
#include <random>

#include "formats.hpp"

namespace twinstep::probe {
namespace {

/// The standard fixes this engine's output, which it does not do for the distributions.
using Random = std::mt19937_64;

Words integer_edges() {
  return {0,          1,          2,          31,          32,         63,
          64,         0x7FFF,     0x8000,     0xFFFFFF,    0x7FFFFFFF, 0x80000000,
          0xFFFFFFFF, 1ULL << 32, 1ULL << 63, ~0ULL >> 1U, ~0ULL - 1,  ~0ULL};
}

Words float_edges(const FloatLayout& layout) {
  const std::uint64_t one = layout.power(0);
  const std::uint64_t half_of_fraction = layout.fraction() / 2 + 1;
  Words edges = {0,
                 1,
                 layout.fraction(),
                 layout.fraction() + 1,
                 layout.power(-1),
                 one,
                 one + 1,
                 layout.power(1) + half_of_fraction / 2,
                 layout.infinity() - 1,
                 layout.infinity()};
  for (std::size_t i = 0, count = edges.size(); i < count; ++i) {
    edges.push_back(edges[i] | layout.sign());
  }
  edges.push_back(layout.infinity() | half_of_fraction);
  return edges;
}

/// Most exponents are near each other, so that sums round, and near the ranges of the integers.
std::uint64_t random_float(const FloatLayout& layout, Range range, Random& random) {
  const std::uint64_t bits = random() & layout.mask();
  const std::uint64_t choice = random();
  if (range == Range::everything && choice % 4 == 0) return bits;
  const int spread = choice % 4 == 1 ? std::min(66, layout.bias() - 1) : 4;
  const int exponent = range == Range::unit
                           ? -1 - static_cast<int>(choice / 4 % 9)
                           : static_cast<int>(choice / 4 % (2 * spread + 1)) - spread;
  return (bits & (layout.sign() | layout.fraction())) | layout.power(exponent);
}

std::uint64_t random_word(Inputs inputs, Random& random) {
  if (inputs.format == Format::bits) {
    const std::uint64_t bits = random();
    return bits % 2 == 0 ? random() : random() >> bits / 2 % 64;
  }
  const FloatLayout layout = layout_of(inputs.format);
  std::uint64_t word = 0;
  for (int shift = 0; shift < 64; shift += layout.width) {
    word |= random_float(layout, inputs.range, random) << shift;
  }
  return inputs.format == Format::tf32 ? word & 0xFFFFE000FFFFE000 : word;
}

}  // namespace

Words inputs_of(const Probe& probe) {
  std::seed_seq seed(probe.name.begin(), probe.name.end());
  Random random(seed);
  Words words(operands * samples);
  for (std::uint64_t& word : words) word = random_word(probe.inputs, random);
  if (probe.inputs.range != Range::everything) return words;

  const bool integers = probe.inputs.format == Format::bits;
  const FloatLayout layout = layout_of(probe.inputs.format);
  const Words edges = integers ? integer_edges() : float_edges(layout);
  const std::uint64_t kept = integers ? 0 : ~layout.mask();
  for (std::size_t i = 0; i < edges.size() * edges.size(); ++i) {
    const std::size_t choices[] = {i, i / edges.size(), random()};
    for (int operand = 0; operand < operands; ++operand) {
      std::uint64_t& word = words[operand * samples + i];
      word = (word & kept) | edges[choices[operand] % edges.size()];
    }
  }
  return words;
}

}  // namespace twinstep::probe
