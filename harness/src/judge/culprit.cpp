#include "judge/culprit.hpp"

#include <core/hash.hpp>
#include <core/text.hpp>

#include <utility>

namespace twinstep {
namespace {

/// Most bugs need no special values. A generated case can shrink further than a slice can, and the
/// cases around it can be explored.
void prefer_generated(CaseRunner& runner, const CaseGenerator& generator, Minimized& found) {
  constexpr int draws = 4;
  for (int draw = 0; draw < draws; ++draw) {
    std::optional<Case> made =
        generator.redraw(values_of(found.subject.choices), derive(3, draw), draw > 0);
    if (!made) continue;
    Judgement judgement = runner.run(*made, found.failure.wrong_tensors);
    if (!is_same_failure(found.failure, judgement)) continue;
    found = {std::move(*made), std::move(judgement.failure.value()), std::move(judgement.evidence),
             true};
    return;
  }
}

std::optional<Minimized> minimize_culprit(CaseRunner& runner, const Case& subject,
                                          const protocol::DeviceInfo& device) {
  Judgement whole = runner.run(subject);
  if (!whole.failure || !whole.alone) return {};
  const std::string& module = runner.target().module;
  const LocatedTarget kernel{find_kernel(runner.target(), whole.failure->culprit), module, module};
  CaseRunner own_runner(kernel, runner.options());
  Judgement alone = own_runner.run(*whole.alone);
  if (!alone.failure) return {};

  const double timeout = runner.options().worker.timeout;
  const CaseGenerator generator(space_of(kernel, device, {}, timeout));
  Minimized found{std::move(*whole.alone), std::move(*alone.failure), std::move(alone.evidence),
                  true};
  prefer_generated(own_runner, generator, found);
  found = minimize(own_runner, &generator, std::move(found), timeout);
  found.failure.culprit = kernel.name;
  found.failure.called_at = whole.failure->called_at;
  return found;
}

}  // namespace

Minimized minimize_with_culprit(CaseRunner& runner, const CaseGenerator* generator, Minimized found,
                                const protocol::DeviceInfo& device, const History& history) {
  std::optional<Minimized> alone;
  if (!found.failure.culprit.empty()) alone = minimize_culprit(runner, found.subject, device);
  if (alone) return std::move(*alone);
  Minimized whole =
      minimize(runner, generator, std::move(found), runner.options().worker.timeout, history);
  Failure& failure = whole.failure;
  if (failure.culprit.empty()) return whole;
  failure.title =
      text("{} in {}, which passes by itself", failure.title, std::exchange(failure.culprit, {}));
  add_detail(failure,
             "By itself it gets exact saved tensors, in fresh memory. Look at the kernels that run "
             "before it.");
  return whole;
}

}  // namespace twinstep
