#include <core/verdict.hpp>

#include <algorithm>

namespace twinstep {

namespace {

/// A kernel has the same bug in each of its instantiations.
std::string without_template_arguments(std::string_view title) {
  std::string plain;
  int depth = 0;
  for (const char c : title) {
    if (c == '<') ++depth;
    if (depth == 0) plain += c;
    if (c == '>' && depth > 0) --depth;
  }
  return plain;
}

}  // namespace

bool same_finding(const Failure& a, const Failure& b) {
  if (a.kind != b.kind) return false;
  if (a.kind != FindingKind::mismatch) {
    // Where a hang is interrupted is chance, so its line says nothing about its identity.
    return without_template_arguments(a.title) == without_template_arguments(b.title) &&
           (a.kind == FindingKind::hang || a.locations == b.locations);
  }
  return std::find_first_of(a.wrong_tensors.begin(), a.wrong_tensors.end(), b.wrong_tensors.begin(),
                            b.wrong_tensors.end()) != a.wrong_tensors.end();
}

}  // namespace twinstep
