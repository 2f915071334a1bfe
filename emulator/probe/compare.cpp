#include <algorithm>
#include <cmath>
#include <cstdio>
#include <sstream>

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

struct Tally {
  std::size_t compared = 0;
  std::size_t inexact = 0;
  std::size_t wrong = 0;
  std::string examples;  ///< A line for each probe that differs.
};

void compare_probe(const Probe& probe, const Words& a, const Words& b, Tally& tally) {
  ++tally.compared;
  const std::size_t before = tally.wrong;
  for (int i = 0; i < samples; ++i) {
    if (words_agree(a[i], b[i], probe.rule)) {
      tally.inexact += words_agree(a[i], b[i], {probe.rule.format}) ? 0 : 1;
    } else if (tally.wrong++ == before) {
      const Words inputs = inputs_of(probe);
      std::ostringstream line;
      line << std::hex << std::showbase << "  '" << probe.name << "' with x=" << inputs[i]
           << " y=" << inputs[samples + i] << " z=" << inputs[2 * samples + i] << " gives " << a[i]
           << " and " << b[i] << '\n';
      tally.examples += line.str();
    }
  }
}

bool compare_family(const Family& family, const Results& first, const Results& second) {
  std::printf("%-16s", family.name.c_str());
  if (family.architecture > std::min(first.architecture, second.architecture)) {
    std::printf("not compared: it needs compute capability %.1f\n", family.architecture / 10.0);
    return true;
  }
  Tally tally;
  for (const Probe& probe : family.probes) {
    if (first.by_probe.contains(probe.name) && second.by_probe.contains(probe.name))
      compare_probe(probe, first.by_probe.at(probe.name), second.by_probe.at(probe.name), tally);
  }
  const std::size_t total = tally.compared * samples;
  if (tally.wrong > 0) {
    std::printf("DIFFERS in %zu of %zu results\n%s", tally.wrong, total, tally.examples.c_str());
  } else {
    std::printf(
        "agrees: %zu probes, %zu results, %zu of them within what is allowed but not equal\n",
        tally.compared, total, tally.inexact);
  }
  if (tally.compared < family.probes.size())
    std::printf("  not compared: %zu that a file lacks\n", family.probes.size() - tally.compared);
  return tally.wrong == 0;
}

}  // namespace

bool compare_results(const Results& first, const Results& second) {
  bool agree = true;
  for (const Family& family : all_families()) agree &= compare_family(family, first, second);
  return agree;
}

}  // namespace twinstep::probe
