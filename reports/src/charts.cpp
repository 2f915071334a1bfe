#include "charts.hpp"

#include <core/text.hpp>

#include "markup.hpp"

#include <algorithm>
#include <cmath>

namespace twinstep {
namespace {

/// Greys inside the envelope, and then from yellow to dark red at 1000 times its width.
std::string colour_of(double share) {
  if (share <= 1) return text("hsl(210,15%,{:.0f}%)", 92 - 25 * share);
  const double heat = std::min(std::log10(share) / 3, 1.0);
  return text("hsl({:.0f},90%,{:.0f}%)", 45 * (1 - heat), 58 - 20 * heat);
}

}  // namespace

std::string draw(const ErrorMap& map) {
  if (map.columns <= 0) return {};
  const std::int64_t rows = std::ssize(map.shares) / map.columns;
  const std::int64_t side = std::clamp<std::int64_t>(384 / std::max(map.columns, 2 * rows), 6, 24);
  std::string cells;
  for (std::int64_t i = 0; i < std::ssize(map.shares); ++i)
    cells += text(
        R"(<rect x="{0}" y="{1}" width="{2}" height="{2}" fill="{3}"><title>{4:g} times what is allowed</title></rect>)",
        i % map.columns * side, i / map.columns * side, side - 1, colour_of(map.shares[i]),
        map.shares[i]);
  return text(
      R"(<figure class="errors"><svg role="img" aria-label="errors" width="{}" height="{}">{}</svg><figcaption>{} {}</figcaption></figure>)",
      map.columns * side, rows * side, cells, escaped(map.tensor), describe(map.shape));
}

std::string draw(const std::vector<Milestone>& progress, double seconds) {
  constexpr double width = 360, height = 90;
  if (progress.empty() || progress.back().features == 0) return {};
  seconds = std::max(seconds, progress.back().seconds);
  std::string path = text("M0 {}", height);
  for (const Milestone& point : progress)
    path += text("H{:.1f}V{:.1f}", width * point.seconds / seconds,
                 height - (height - 4) * static_cast<double>(point.features) /
                              static_cast<double>(progress.back().features));
  return text(
      R"(<figure class="curve"><svg role="img" aria-label="coverage over time" width="{0}" height="{1}"><path d="{2}H{0}V{1}Z"/></svg>)"
      "<figcaption>Coverage over {3:.0f} s: {4} features in {5} lines. The last new one came at "
      "{6:.0f} s.</figcaption></figure>",
      width, height, path, seconds, progress.back().features, progress.back().lines,
      progress.back().seconds);
}

}  // namespace twinstep
