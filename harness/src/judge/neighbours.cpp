#include "judge/neighbours.hpp"

#include <core/hash.hpp>
#include <core/text.hpp>
#include <oracles/diagnosis.hpp>

#include "process/interrupt.hpp"

#include <cmath>

namespace twinstep {
namespace {

/// A neighbour counts as passing if this many draws of its elements do, so that luck seldom
/// decides.
constexpr int draws_per_neighbour = 4;
/// Larger cases, in which no two sizes are equal, tell a factor of B from one of N.
constexpr int larger_cases = 6;

class Neighbours {
 public:
  Neighbours(CaseRunner& runner, Minimized& smallest) : runner_(runner), smallest_(smallest) {}

  void add_specimen(const Case& subject, const Failure& failure, const Evidence& evidence) {
    const std::optional<Difference>& wanted = smallest_.failure.difference;
    if (!wanted || !evidence.expected.contains(wanted->tensor) ||
        !any_matches(failure.wrong_tensors, wanted->tensor))
      return;
    specimens_.push_back(make_specimen(subject, failure.step, wanted->tensor, evidence));
  }

  void explore(const CaseGenerator& generator) {
    const Choices& choices = smallest_.subject.choices;
    for (std::size_t index = 0; index < choices.size(); ++index) {
      const Choice& choice = choices[index];
      const bool own = index < smallest_.subject.model.choices.size();
      if (choice.kind == ChoiceKind::seed) continue;
      if (choice.kind == ChoiceKind::size) {
        // The nearest on each side that passes.
        const double size = choice.value;
        try_in_turn(generator, choice, {size - 1});
        if (own)
          try_in_turn(generator, choice,
                      {size + 1, 2 * size - 3, std::ceil((size + 1) / 8) * 8,
                       std::ceil((size + 1) / 32) * 32});
      } else if (choice.kind == ChoiceKind::option && (own || choice.name == "dtype")) {
        for (int other = 0; other <= choice.high; ++other)
          try_in_turn(generator, choice, {static_cast<double>(other)});
      } else {
        try_in_turn(generator, choice, {choice.simplest});
      }
    }
    for (int draw = 0; draw < larger_cases && smallest_.failure.difference; ++draw) {
      ChoiceValues wishes = values_of(choices);
      int rank = 0;
      for (const Choice& choice : smallest_.subject.model.choices) {
        if (choice.kind == ChoiceKind::size && !generator.space().pins.contains(choice.name) &&
            choice.high - choice.low >= 4)
          wishes[choice.name] += 2 + draw * (draw + 1) + (rank++ + draw) % 5 * 2;
      }
      run(generator.redraw(wishes, derive(1, draw), false));
    }
  }

  void conclude() {
    Failure& failure = smallest_.failure;
    failure.diagnosis = diagnose(specimens_);
    const Choice* first_step = find_choice(smallest_.subject.choices, "first_step");
    const std::int64_t step =
        failure.step + (first_step != nullptr ? first_step->integer() - 1 : 0);
    if (step > 1) failure.diagnosis.push_back(text("wrong only from step {}", step));
  }

 private:
  std::optional<Verdict> run(const std::optional<Case>& subject) {
    if (!subject || interrupted() || hung_) return {};
    const Judgement judgement = runner_.run(*subject, smallest_.failure.wrong_tensors);
    if (is_same_failure(smallest_.failure, judgement))
      add_specimen(*subject, judgement.failure.value(), judgement.evidence);
    hung_ = judgement.failure && judgement.failure->kind == FindingKind::hang;
    return judgement.verdict;
  }

  void try_in_turn(const CaseGenerator& generator, Choice choice,
                   std::initializer_list<double> values) {
    const double present = choice.value;
    for (const double value : values) {
      const bool backwards = values.size() > 1 && value < present;
      if (value == present || backwards || nearest_allowed(choice, value) != value) continue;
      ChoiceValues wishes = values_of(smallest_.subject.choices);
      wishes[choice.name] = choice.value = value;
      int passed = 0;
      while (passed < draws_per_neighbour &&
             run(passed == 0 ? generator.make(wishes) : generator.redraw(wishes, passed, false)) ==
                 Verdict::pass) {
        ++passed;
      }
      if (passed < draws_per_neighbour) continue;
      smallest_.failure.passes_with.push_back(choice.name + "=" + describe_value(choice));
      return;
    }
  }

  CaseRunner& runner_;
  Minimized& smallest_;
  std::vector<Specimen> specimens_;
  bool hung_ = false;
};

}  // namespace

void explain_by_neighbours(CaseRunner& runner, const CaseGenerator* generator,
                           const Minimized& first, Minimized& smallest) {
  Neighbours neighbours(runner, smallest);
  neighbours.add_specimen(smallest.subject, smallest.failure, smallest.evidence);
  neighbours.add_specimen(first.subject, first.failure, first.evidence);
  if (generator != nullptr) neighbours.explore(*generator);
  neighbours.conclude();
}

}  // namespace twinstep
