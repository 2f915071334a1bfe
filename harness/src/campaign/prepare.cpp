#include "campaign/prepare.hpp"

#include <core/errors.hpp>
#include <core/text.hpp>

#include "judge/reference_worker.hpp"

#include <algorithm>

namespace twinstep {
namespace {

void check_calls(const Contract& contract) {
  if (contract.dtypes.empty() || std::any_of(contract.dtypes.begin(), contract.dtypes.end(),
                                             [](DType dtype) { return dtype > bf16; })) {
    throw UsageError("its dtypes must be some of f32, tf32, f16 and bf16");
  }
  if (contract.calls.empty())
    throw UsageError(
        "it has nothing to run; give it .forward_backward(), .update(), .step() or .evaluate()");
  if (offers(contract, CallKind::step) &&
      (offers(contract, CallKind::forward_backward) || offers(contract, CallKind::update) ||
       contract.accumulates_gradients)) {
    throw UsageError(
        "a .step() keeps no gradients; drop .forward_backward(), .update() and "
        ".accumulates_gradients()");
  }
}

void check_names(const LocatedTarget& target, const Survey& found) {
  const Contract& contract = target.contract;
  if ((offers(contract, CallKind::update) || offers(contract, CallKind::step)) &&
      !found.has_optimizer) {
    throw UsageError(
        text("it updates parameters, but the reference '{}' does not; give that r.optimizer()",
             target.reference));
  }
  std::vector<std::string> patterns = contract.on_host;
  patterns.insert(patterns.end(), contract.may_overwrite.begin(), contract.may_overwrite.end());
  for (const StorageRule& rule : contract.storage) patterns.push_back(rule.tensors);
  for (const std::string& pattern : patterns) {
    if (std::none_of(found.tensors.begin(), found.tensors.end(),
                     [&](auto& name) { return matches(pattern, name); })) {
      throw UsageError(text("its contract names '{}', which is no tensor; {}", pattern,
                            suggest(pattern, found.tensors)));
    }
  }
}

}  // namespace

Survey survey_target(const LocatedTarget& target, const DeviceFacts& facts, const Pins& pins,
                     double timeout) {
  try {
    check_calls(target.contract);
    Survey found = survey({start_reference(target, timeout), target.contract, facts, pins});
    check_names(target, found);
    return found;
  } catch (const UsageError& error) {
    if (std::string_view(error.what()).starts_with("reference ")) throw;
    throw UsageError(
        text("target {} ({}): {}", target.name, file_name(target.location), error.what()));
  }
}

void narrow_dtypes(std::vector<LocatedTarget>& targets, const std::vector<DType>& dtypes) {
  if (dtypes.empty()) return;
  for (LocatedTarget& target : targets) {
    std::erase_if(target.contract.dtypes, [&](DType dtype) {
      return std::count(dtypes.begin(), dtypes.end(), dtype) == 0;
    });
  }
  std::erase_if(targets,
                [](const LocatedTarget& target) { return target.contract.dtypes.empty(); });
  if (targets.empty()) {
    throw UsageError(text("none of these targets takes {}; `twinstep list` shows their dtypes",
                          spell(dtypes.front())));
  }
}

void check_targets(const std::vector<LocatedTarget>& targets, const DeviceFacts& facts,
                   const Pins& pins, double timeout) {
  std::vector<std::string> names;
  for (const LocatedTarget& target : targets) {
    for (const Choice& choice : survey_target(target, facts, pins, timeout).choices) {
      names.push_back(choice.name);
      const auto pin = pins.find(choice.name);
      if (pin == pins.end() || parse_choice(choice, pin->second)) continue;
      throw UsageError(text("--set {}={} does not suit {}; give one value out of {}", pin->first,
                            pin->second, target.name, describe_domain(choice)));
    }
  }
  for (const auto& pin : pins) {
    if (std::count(names.begin(), names.end(), pin.first) > 0) continue;
    throw UsageError(
        text("--set names '{}', which is no choice; {}", pin.first, suggest(pin.first, names)));
  }
}

}  // namespace twinstep
