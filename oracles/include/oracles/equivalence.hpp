// Compares a captured call with its reference as functions. docs/verify.md gives the method.
#pragma once

#include <core/composition.hpp>
#include <core/verdict.hpp>

#include <memory>

namespace twinstep {

/// A call of a reference, at one point.
struct Question {
  const Model& model;
  CallKind kind;
  StageOptions stage;
  const Capture& capture;
  const Arrays& inputs;
  /// Tensors that the call writes, though it should leave them as they are.
  std::vector<std::string> kept;
  /// Outputs that other points have shown to differ.
  std::vector<std::string> settled;
};

struct PointVerdict {
  /// An output is `unknown` where this point could tell nothing.
  std::map<std::string, Equivalence> answers;
  /// If one differs that was not yet settled.
  std::optional<Failure> failure;
  Evidence evidence;
};

/// It carries what it learns of constants and comparisons from one point to the next.
class EquivalenceCheck {
 public:
  EquivalenceCheck();
  ~EquivalenceCheck();

  PointVerdict compare(const Question& question);

  /// The constants that had to be taken for a real number close by, with their lines.
  std::vector<std::string> rounded_constants() const;
  /// The comparisons of reals that came out the same way at every point.
  std::vector<std::string> one_way_comparisons() const;
  /// The outputs that agree only if a kink or a tie may be settled in any valid way.
  std::vector<std::string> other_choices() const;

  struct Memory;

 private:
  std::unique_ptr<Memory> memory_;
};

}  // namespace twinstep
