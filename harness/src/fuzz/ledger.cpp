#include "fuzz/ledger.hpp"

#include <core/files.hpp>
#include <core/text.hpp>
#include <corpus/entries.hpp>
#include <corpus/reproducer.hpp>
#include <reports/terminal.hpp>

#include "campaign/findings.hpp"
#include "judge/obstacles.hpp"
#include "process/interrupt.hpp"

namespace twinstep {
namespace {

namespace fs = std::filesystem;

fs::path mark_of(fs::path reproducer) { return reproducer.replace_extension(".fixed"); }

FindingStatus status_of(Recurrence recurrence, FindingStatus if_sure) {
  return recurrence.failures < recurrence.runs ? FindingStatus::flaky : if_sure;
}

}  // namespace

void Ledger::recheck(const Campaign& campaign, const std::optional<Campaign>& on_gpu) {
  std::map<std::string, LocatedTarget> targets;
  for (const LocatedTarget& target : campaign.targets) targets[target.name] = target;
  for (const LocatedTarget& target : campaign.targets) {
    for (const abi::TargetEntry& kernel : target.kernels)
      targets.insert({kernel.name, {kernel, target.module, target.module}});
  }
  for (const auto& [name, target] : targets) {
    for (const fs::path& path : files_in(campaign.corpus / "findings" / folder_name(name), ".h5")) {
      std::optional<Reproducer> stored;
      try {
        stored = read_reproducer(path);
      } catch (const TooNew& error) {
        note(summary_, error.what());
      } catch (const UsageError&) {
        note(summary_, set_aside(campaign.corpus, path, "it is not a whole reproducer"));
      }
      // Each run verifies the graph anew, and no run of the fuzzer has a rival.
      if (!stored || stored->target != name ||
          stored->failure.kind == FindingKind::not_equivalent || !stored->against.empty())
        continue;
      if (stored->device != "gpu") recheck(campaign, target, path, *stored);
      if (stored->device == "gpu" && on_gpu) recheck(*on_gpu, target, path, *stored);
    }
  }
}

void Ledger::recheck(const Campaign& campaign, const LocatedTarget& target, const fs::path& path,
                     const Reproducer& stored) {
  if (find_obstacle(stored.subject, stored.failure.call, target.contract, campaign.device.facts))
    return;
  Finding finding = finding_of(target.name, stored.subject, stored.failure);
  finding.reproducer = path.string();
  finding.replay_command = replay_command(campaign, finding.reproducer);

  RunnerOptions options = campaign.runner;
  options.device.gpu_model = stored.gpu_model;
  CaseRunner runner(target, options);
  const Judgement judgement = runner.run(stored.subject);
  count_known(summary_, judgement.known, target.name);
  const bool was_fixed = fs::exists(mark_of(path));
  // What could not be run, or is excused, is not thereby fixed.
  if (!judgement.failure && (judgement.verdict > Verdict::inconclusive || !judgement.known.empty()))
    return;
  if (judgement.failure && find(target.name, *judgement.failure)) return;
  if (judgement.failure || !was_fixed) {
    finding.recurrence = measure_recurrence(runner, stored.subject, stored.failure);
    if (interrupted()) throw Interrupted{};
    ++finding.recurrence.runs;
    finding.recurrence.failures += judgement.failure ? 1 : 0;
  }
  if (finding.recurrence.failures == 0) {
    if (fixed_.insert(finding.signature).second && !was_fixed) {
      finding.status = FindingStatus::fixed;
      print(
          text("{}: fixed: {}\n", finding.target, title_of(summary_.fixed.emplace_back(finding))));
    }
    if (!was_fixed) write_text_file(mark_of(path), "");
    return;
  }
  finding.failure = judgement.failure.value_or(stored.failure);
  finding.errors =
      map_errors(finding.failure, judgement.failure ? judgement.evidence : stored.evidence);
  finding.status =
      status_of(finding.recurrence, was_fixed ? FindingStatus::regressed : FindingStatus::known);
  std::error_code ignored;
  fs::remove(mark_of(path), ignored);
  sightings_.push_back({target.name, finding.failure, summary_.findings.size()});
  print(describe(summary_.findings.emplace_back(std::move(finding))) + "\n");
}

std::optional<std::size_t> Ledger::find(const std::string& target, const Failure& failure) const {
  for (const Sighting& sighting : sightings_) {
    if (sighting.target == target && same_cause(sighting.failure, failure)) return sighting.finding;
  }
  const std::string signature = signature_of(target, failure);
  for (std::size_t index = 0; index < summary_.findings.size(); ++index) {
    const Finding& finding = summary_.findings[index];
    if (finding.signature == signature ||
        (finding.target == target && same_cause(finding.failure, failure)))
      return index;
  }
  return {};
}

bool Ledger::fold(const std::string& target, const Failure& failure) {
  const std::optional<std::size_t> index = find(target, failure);
  if (index) count_repeat(summary_.findings[*index], failure);
  return index.has_value();
}

void Ledger::add(const Campaign& campaign, const std::string& target, const Minimized& found,
                 Minimized smallest, Recurrence recurrence) {
  const std::optional<std::size_t> earlier = find(target, smallest.failure);
  if (!earlier) {
    const FindingStatus status =
        status_of(recurrence, fixed_.contains(signature_of(target, smallest.failure))
                                  ? FindingStatus::regressed
                                  : FindingStatus::fresh);
    Finding& finding =
        summary_.findings.emplace_back(store_finding(campaign, target, std::move(smallest)));
    finding.original = found.subject.choices;
    finding.recurrence = recurrence;
    finding.status = status;
    std::error_code ignored;
    fs::remove(mark_of(finding.reproducer), ignored);
    std::erase_if(summary_.fixed,
                  [&](const Finding& each) { return each.signature == finding.signature; });
    print(describe(finding) + "\n");
  } else {
    count_repeat(summary_.findings[*earlier], smallest.failure);
  }
  sightings_.push_back({target, found.failure, earlier.value_or(summary_.findings.size() - 1)});
}

}  // namespace twinstep
