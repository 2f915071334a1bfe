#include <algorithm>
#include <cinttypes>
#include <cmath>
#include <cstdio>

#include "formats.hpp"
#include "results.hpp"

namespace twinstep::probe {
namespace {

double value_of(std::uint64_t bits, const FloatLayout& layout) {
  const std::uint64_t magnitude = bits & (layout.sign() - 1);
  const double sign = (bits & layout.sign()) != 0 ? -1 : 1;
  if (magnitude >= layout.infinity()) return magnitude == layout.infinity() ? sign * INFINITY : NAN;
  const auto exponent = static_cast<int>(magnitude >> layout.mantissa_bits);
  const std::uint64_t mantissa =
      (bits & layout.fraction()) + (exponent > 0 ? layout.fraction() + 1 : 0);
  return sign * std::ldexp(static_cast<double>(mantissa),
                           std::max(exponent, 1) - layout.bias() - layout.mantissa_bits);
}

bool numbers_agree(std::uint64_t first, std::uint64_t second, const Rule& rule) {
  const double a = value_of(first, layout_of(rule.format));
  const double b = value_of(second, layout_of(rule.format));
  if (first == second || (std::isnan(a) && std::isnan(b))) return true;
  const double allowed = rule.absolute + rule.relative * std::max(std::abs(a), std::abs(b));
  return allowed > 0 && std::isfinite(a) && std::isfinite(b) && std::abs(a - b) <= allowed;
}

bool words_agree(std::uint64_t first, std::uint64_t second, const Rule& rule) {
  if (rule.format == Format::bits) return first == second;
  const FloatLayout layout = layout_of(rule.format);
  for (int shift = 0; shift < 64; shift += layout.width) {
    if (!numbers_agree(first >> shift & layout.mask(), second >> shift & layout.mask(), rule)) {
      return false;
    }
  }
  return true;
}

bool compare_family(const Family& family, const Results& first, const Results& second) {
  std::printf("%-16s", family.name.c_str());
  if (family.architecture > std::min(first.architecture, second.architecture)) {
    std::printf("not compared: it needs compute capability %.1f\n", family.architecture / 10.0);
    return true;
  }
  std::size_t inexact = 0;
  std::size_t wrong = 0;
  const Probe* example = nullptr;
  int example_sample = 0;
  for (const Probe& probe : family.probes) {
    const Words& a = first.by_probe.at(probe.name);
    const Words& b = second.by_probe.at(probe.name);
    for (int i = 0; i < samples; ++i) {
      if (words_agree(a[i], b[i], probe.rule)) {
        inexact += a[i] != b[i] ? 1 : 0;
      } else if (wrong++ == 0) {
        example = &probe;
        example_sample = i;
      }
    }
  }
  const std::size_t total = family.probes.size() * samples;
  if (example == nullptr) {
    std::printf(
        "agrees: %zu probes, %zu results, %zu of them within what is allowed but not equal\n",
        family.probes.size(), total, inexact);
    return true;
  }
  const Words inputs = inputs_of(*example);
  std::printf("DIFFERS in %zu of %zu results; first, '%s' with x=%#" PRIx64 " y=%#" PRIx64
              " z=%#" PRIx64 " gives %#" PRIx64 " and %#" PRIx64 "\n",
              wrong, total, example->name.c_str(), inputs[example_sample],
              inputs[samples + example_sample], inputs[2 * samples + example_sample],
              first.by_probe.at(example->name)[example_sample],
              second.by_probe.at(example->name)[example_sample]);
  return false;
}

}  // namespace

bool compare_results(const Results& first, const Results& second) {
  bool agree = true;
  for (const Family& family : all_families()) agree &= compare_family(family, first, second);
  return agree;
}

}  // namespace twinstep::probe
