#include "campaign/findings.hpp"

#include <core/errors.hpp>
#include <core/text.hpp>
#include <corpus/reproducer.hpp>
#include <reports/terminal.hpp>

#include "judge/known.hpp"

#include <cstdio>

namespace twinstep {

RunSummary start_summary(const Campaign& campaign) {
  RunSummary summary;
  summary.seed = campaign.seed;
  summary.device = spell(campaign.device.kind);
  summary.device_name = campaign.device.name;
  summary.known = campaign.runner.known;
  return summary;
}

void count_known(RunSummary& summary, const std::vector<Failure>& excused,
                 const std::string& target) {
  for (const Failure& failure : excused) {
    if (const auto entry = find_known(summary.known, failure, target))
      ++summary.known[*entry].count;
  }
}

std::string replay_command(const Campaign& campaign, const std::string& reproducer) {
  return text("{} replay {}{}", shell_quote(campaign.program), shell_quote(reproducer),
              campaign.replay_flags);
}

Finding store_finding(const Campaign& campaign, const std::string& target, Minimized result,
                      const std::string& path) {
  Finding finding = finding_of(target, result.subject, result.failure);
  finding.recurs = result.recurs;
  const bool alone = result.subject.model.reference == result.failure.culprit;
  const Reproducer reproducer{alone ? result.failure.culprit : target,
                              campaign.seed,
                              TWINSTEP_VERSION,
                              campaign.device.cuda_version,
                              std::string(spell(campaign.device.kind)),
                              campaign.device.name,
                              campaign.runner.device.gpu_model,
                              campaign.modules,
                              std::move(result.subject),
                              std::move(result.failure),
                              std::move(result.evidence),
                              campaign.runner.against ? campaign.runner.against->name : ""};
  try {
    if (!path.empty()) write_reproducer(path, reproducer);
    finding.reproducer =
        path.empty() ? store_reproducer(campaign.corpus, reproducer).string() : path;
  } catch (const UsageError&) {
    // The run ends here, but what it found is not lost with the file.
    print(describe(finding));
    throw;
  }
  finding.replay_command = replay_command(campaign, finding.reproducer);
  return finding;
}

void record_verification(const Campaign& campaign, Verified verified, RunSummary& summary) {
  const std::string target =
      summary.verifications.emplace_back(std::move(verified.verification)).target;
  for (Minimized& failed : verified.failures) {
    count_known(summary, {failed.failure}, target);
    if (find_known(summary.known, failed.failure, target)) continue;
    summary.findings.push_back(store_finding(campaign, target, std::move(failed)));
    print(describe(summary.findings.back()) + "\n");
  }
}

void print(std::string_view lines) {
  std::fwrite(lines.data(), 1, lines.size(), stdout);
  std::fflush(stdout);
}

}  // namespace twinstep
