#include "judge/culprit.hpp"

#include <core/hash.hpp>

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

}  // namespace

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

}  // namespace twinstep
