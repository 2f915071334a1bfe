// The pictures of the HTML page, as inline SVG.
#pragma once

#include <reports/summary.hpp>

namespace twinstep {

std::string draw(const ErrorMap& map);
/// Features over time, as a share of the most that any point has.
std::string draw(const std::vector<Milestone>& progress, double seconds);

}  // namespace twinstep
