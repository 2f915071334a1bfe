#include <core/verdict.hpp>

#include <algorithm>

namespace twinstep {

bool same_finding(const Failure& a, const Failure& b) {
  if (a.kind != b.kind) return false;
  // Where a hang is interrupted is chance, so its line says nothing about its identity.
  if (a.kind == FindingKind::hang) return a.title == b.title;
  if (a.kind != FindingKind::mismatch) return a.title == b.title && a.locations == b.locations;
  return std::find_first_of(a.wrong_tensors.begin(), a.wrong_tensors.end(), b.wrong_tensors.begin(),
                            b.wrong_tensors.end()) != a.wrong_tensors.end();
}

}  // namespace twinstep
