// The state that the passes of shrinking share.
#pragma once

#include <generators/shrink.hpp>

namespace twinstep {

class Shrinker {
 public:
  Shrinker(Case failing, const std::function<Attempt(const Case&)>& attempt)
      : best_(std::move(failing)), attempt_(attempt) {}

  const Case& best() const { return best_; }
  bool exhausted() const { return attempts_left_ <= 0; }

  /// Runs a candidate, and keeps it if it fails.
  bool adopt(std::optional<Case> candidate) {
    if (!candidate || exhausted()) return false;
    const Attempt result = attempt_(*candidate);
    attempts_left_ = result == Attempt::stop ? 0 : attempts_left_ - 1;
    if (result == Attempt::fails) best_ = std::move(*candidate);
    return result == Attempt::fails;
  }

 private:
  Case best_;
  const std::function<Attempt(const Case&)>& attempt_;
  /// A count, where a time limit would make the result depend on the machine. Small cases take
  /// about a millisecond.
  int attempts_left_ = 3000;
};

void shrink_choices(Shrinker& shrinker, const CaseGenerator& generator);
/// Edits the calls and their tensors, after which the choices no longer say all about the case.
void shrink_values(Shrinker& shrinker);

}  // namespace twinstep
