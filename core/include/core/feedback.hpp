// What a case has reached in a target's code, and the faults that can be planted there.
#pragma once

#include <core/fields.hpp>

#include <cstdint>
#include <string>
#include <vector>

namespace twinstep {

struct Operands {
  double left = 0;
  double right = 0;
  TWINSTEP_FIELDS(left, right)
};

/// As emulator::Coverage, with the host's own branches and comparisons.
struct Feedback {
  std::vector<std::uint32_t> features;
  std::vector<Operands> compared;
  std::vector<std::string> reached_lines;
  std::vector<std::string> known_lines;
  TWINSTEP_FIELDS(features, compared, reached_lines, known_lines)

  void add(const Feedback& other) {
    const auto append = [](auto& to, const auto& from) {
      to.insert(to.end(), from.begin(), from.end());
    };
    append(features, other.features);
    append(compared, other.compared);
    append(reached_lines, other.reached_lines);
    append(known_lines, other.known_lines);
  }
};

/// As emulator::Mutant.
struct Mutant {
  std::string kernel;
  std::string function;
  std::uint32_t statement = 0;
  std::string kind;
  std::string change;
  std::string kernel_name;
  std::string location;
  std::uint32_t feature = 0;
  TWINSTEP_FIELDS(kernel, function, statement, kind, change, kernel_name, location, feature)
};

}  // namespace twinstep
