// Picks the loops that this CPU runs best.
#include <core/errors.hpp>
#include <core/hash.hpp>
#include <core/text.hpp>
#include <oracles/evaluate.hpp>

#include "loops/loops.hpp"

#include <array>
#include <cmath>
#include <numbers>

namespace twinstep {

namespace baseline {
extern const Loops table;
}
namespace avx2 {
extern const Loops table;
}
namespace avx512 {
extern const Loops table;
}

namespace {

std::vector<const Loops*> supported() {
  std::vector<const Loops*> tables;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    tables.push_back(&avx512::table);
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    tables.push_back(&avx2::table);
#endif
  tables.push_back(&baseline::table);
  return tables;
}

const Loops*& chosen() {
  static const Loops* table = supported().front();
  return table;
}

}  // namespace

const Loops& loops() { return *chosen(); }

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const Loops* table : supported()) names.emplace_back(table->name);
  return names;
}

void use_instruction_set(std::string_view name) {
  for (const Loops* table : supported()) {
    if (table->name == name) {
      chosen() = table;
      return;
    }
  }
  throw UsageError(text("this CPU cannot run '{}'; {}", name, suggest(name, instruction_sets())));
}

const float* noise_table() {
  static const auto table = [] {
    std::array<float, noise_starts + noise_stretch> draws{};
    // The second half is the opposite of the first, so the table has no mean of its own.
    for (std::size_t i = 0; i < draws.size(); ++i) {
      const auto draw =
          static_cast<float>(static_cast<std::int64_t>(derive(0, i % (draws.size() / 2)))) *
          0x1p-63F;
      draws[i] = 2 * i < draws.size() ? draw : -draw;
    }
    return draws;
  }();
  return table.data();
}

const ErfTable& erf_table() {
  static const ErfTable table = [] {
    ErfTable made{};
    for (int point = 0; point <= erf_steps * erf_reach; ++point) {
      const double x = static_cast<double>(point) / erf_steps;
      made.value[point] = std::erf(x);
      made.slope[point] = 2 * std::numbers::inv_sqrtpi * std::exp(-x * x);
    }
    return made;
  }();
  return table;
}

}  // namespace twinstep
