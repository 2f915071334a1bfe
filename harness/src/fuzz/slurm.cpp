#include "fuzz/slurm.hpp"

#include <core/text.hpp>
#include <reports/terminal.hpp>

#include "campaign/findings.hpp"
#include "process/child.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cmath>

namespace twinstep {
namespace {

namespace fs = std::filesystem;

/// On top of --for, for start-up and for shrinking a last failure.
constexpr int spare_minutes = 15;

void add_flag(std::string& command, std::string_view flag, const std::string& value) {
  if (!value.empty()) command += text(" {} {}", flag, shell_quote(value));
}

/// Gives the job's number.
std::string submit(std::vector<std::string> flags, const std::string& command) {
  flags.insert(flags.begin(), {"sbatch", "--parsable", "--open-mode=append"});
  // With no shell left above it, twinstep gets the signal that comes before a preemption.
  flags.push_back("--wrap=exec " + command);
  Pipe output;
  Child sbatch(Command{flags, {}, {}, output.writing.number()});
  output.writing = {};
  fcntl(output.reading.number(), F_SETFL, 0);
  std::string printed;
  char chunk[512];
  for (ssize_t count; (count = read(output.reading.number(), chunk, sizeof chunk)) > 0;)
    printed.append(chunk, count);
  printed.erase(printed.find_last_not_of('\n') + 1);
  // Warnings may come first. The last line is "NUMBER" or "NUMBER;CLUSTER".
  const std::string last = printed.substr(printed.rfind('\n') + 1);
  const Ending ending = sbatch.wait();
  if (ending.code != 0 || ending.signal != 0 || last.empty() || std::isdigit(last[0]) == 0)
    throw std::runtime_error("sbatch refused the job: " + printed);
  return last.substr(0, last.find(';'));
}

}  // namespace

void submit_to_slurm(const Options& options, const Campaign& campaign) {
  const std::string program = shell_quote(fs::read_symlink("/proc/self/exe").string());
  std::string task = program + " fuzz";
  for (const std::string& target : options.operands) task += " " + shell_quote(target);
  for (const std::string& module : options.modules) add_flag(task, "--module", module);
  for (const std::string& dtype : options.dtypes) add_flag(task, "--dtype", dtype);
  for (const std::string& setting : options.settings) add_flag(task, "--set", setting);
  for (const auto& [flag, value] : {std::pair{"--reference", options.reference},
                                    {"--device", options.device},
                                    {"--gpu-model", options.gpu_model},
                                    {"--checks", options.checks},
                                    {"--known", options.known},
                                    {"--timeout", options.timeout},
                                    {"--corpus", options.corpus},
                                    {"--for", text("{}", *campaign.seconds)},
                                    {"--cases", options.cases ? text("{}", *options.cases) : ""},
                                    {"--seed", text("{}", campaign.seed)},
                                    {"--campaign", campaign.name}})
    add_flag(task, flag, value);
  task += text(" --jobs {} --shard \"$SLURM_ARRAY_TASK_ID/{}\"{}", options.jobs.value_or(1),
               *options.slurm, options.fail_fast ? " --fail-fast" : "");

  std::string merge = text("{} report {}", program, shell_quote(options.corpus));
  const std::string page =
      options.html.empty() ? (campaign.corpus / "report.html").string() : options.html;
  for (const auto& [flag, value] : {std::pair{"--campaign", campaign.name},
                                    {"--html", page},
                                    {"--json", options.json},
                                    {"--junit", options.junit},
                                    {"--lcov", options.lcov}})
    add_flag(merge, flag, value);

  const fs::path logs = campaign.corpus / "logs";
  std::error_code error;
  fs::create_directories(logs, error);
  if (error)
    throw UsageError(
        text("cannot write {}: {}; choose another path", logs.string(), error.message()));
  const std::string array =
      submit({"--job-name=twinstep-fuzz", "--requeue", text("--array=1-{}", *options.slurm),
              text("--cpus-per-task={}", options.jobs.value_or(1)),
              text("--time={}", std::lround(*campaign.seconds / 60) + spare_minutes),
              text("--output={}/%A-%a.log", logs.string())},
             task);
  const std::string report =
      submit({"--job-name=twinstep-report", "--dependency=afterany:" + array,
              text("--time={}", spare_minutes), text("--output={}/%j-report.log", logs.string())},
             merge);
  print(text("campaign {}: job {} has {}, and job {} then writes {}\n", campaign.name, array,
             counted(*options.slurm, "task"), report, page));
}

}  // namespace twinstep
