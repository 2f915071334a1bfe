// Targets, runs and stored cases as text.
#include <core/text.hpp>
#include <reports/terminal.hpp>

#include <algorithm>

namespace twinstep {
namespace {

template <class Enum>
std::string spell_all(const std::vector<Enum>& values) {
  std::vector<std::string> words(values.size());
  std::transform(values.begin(), values.end(), words.begin(), spell<Enum>);
  return join(words);
}

std::string describe(const std::string& name, const Array& array) {
  constexpr std::size_t most_shown = 8;
  const std::vector<double> values = to_doubles(array);
  std::vector<std::string> shown;
  for (std::size_t i = 0; i < std::min(values.size(), most_shown); ++i)
    shown.push_back(text("{:.7g}", values[i]));
  if (values.size() > most_shown) shown.emplace_back("...");
  return text("  {:<20} {:<5} {:<10} {}\n", name, spell(array.dtype),
              twinstep::describe(array.shape), join(shown, " "));
}

}  // namespace

std::string describe(const TargetSummary& target) {
  std::vector<std::string> counts{text("{} passed", target.passed)};
  for (const auto& [count, word] : {std::pair{target.failed, "failed"},
                                    {target.inconclusive, "inconclusive"},
                                    {target.skipped, "skipped"}}) {
    if (count > 0) counts.push_back(text("{} {}", count, word));
  }
  if (target.errors > 0) counts.push_back(counted(target.errors, "error"));
  std::string lines =
      text("{}: {}: {}\n", target.name, counted(target.cases, "case"), join(counts));

  std::vector<std::pair<std::string, std::int64_t>> reasons(target.reasons.begin(),
                                                            target.reasons.end());
  const auto weight = [](const auto& reason) {
    return std::pair(reason.first.starts_with("error"), reason.second);
  };
  std::stable_sort(reasons.begin(), reasons.end(),
                   [&](auto& a, auto& b) { return weight(a) > weight(b); });
  constexpr std::size_t most_reasons = 5;
  reasons.resize(std::min(reasons.size(), most_reasons));
  for (const auto& [reason, count] : reasons) lines += text("  {} {}\n", count, reason);
  if (!target.stopped.empty()) lines += text("  stopped: {}\n", target.stopped);
  return lines;
}

std::string describe(const Listing& listing) {
  const Contract& contract = listing.contract;
  std::vector<std::string> domain;
  for (const Choice& choice : listing.domain)
    domain.push_back(choice.name + "=" + describe_domain(choice));
  std::vector<std::string> terms;
  if (contract.master_weights) terms.emplace_back("master weights");
  if (contract.accumulates_gradients) terms.emplace_back("accumulates gradients");
  if (contract.fast_math) terms.emplace_back("fast math");
  for (const StorageRule& rule : contract.storage) {
    terms.push_back(
        text("{} in {}", rule.tensors, rule.dtype ? spell(*rule.dtype) : "the case's dtype"));
  }
  for (const std::string& tensors : contract.on_host) terms.push_back(tensors + " on the host");
  for (const std::string& tensors : contract.may_overwrite)
    terms.push_back("may overwrite " + tensors);
  terms.insert(terms.end(), contract.constraints.begin(), contract.constraints.end());
  return text("{}\n  reference  {}\n  domain     {}\n  dtypes     {}\n  calls      {}\n{}",
              listing.name, listing.reference, join(domain, " "), spell_all(contract.dtypes),
              spell_all(contract.calls),
              terms.empty() ? "" : "  contract   " + join(terms, "; ") + "\n");
}

std::string describe_ending(const RunSummary& summary) {
  std::string lines;
  for (const KnownFinding& known : summary.known) {
    if (known.count == 0) continue;
    lines += text("known: {} in {}, {}: {}\n", spell(known.kind), known.kernel,
                  counted(known.count, "time"), known.reason);
  }
  std::string result = summary.findings.empty()
                           ? "no findings"
                           : counted(static_cast<long long>(summary.findings.size()), "finding");
  switch (exit_code(summary)) {
    case ExitCode::interrupted: result += ", interrupted"; break;
    case ExitCode::broken: result += ", but some code could not be checked"; break;
    case ExitCode::too_little_checked: result += ", but too little was checked"; break;
    default: break;
  }
  return lines + text("{} ({}: {}, seed {}, {:.1f} s)\n", result, summary.device,
                      summary.device_name, summary.seed, summary.seconds);
}

std::string describe_tensors(const Case& subject, const Failure& failure,
                             const Evidence& evidence) {
  std::string lines;
  for (std::size_t index = 0; index < subject.calls.size(); ++index) {
    lines += text("\ncall {}: {}\n", index + 1, spell(subject.calls[index].kind));
    for (const auto& [name, array] : subject.calls[index].inputs) lines += describe(name, array);
  }
  for (const std::string& name : failure.wrong_tensors) {
    lines += text("\n{}\n", name);
    for (const auto& [label, arrays] : {std::pair{"expected", &evidence.expected},
                                        {"actual", &evidence.actual},
                                        {"allowed", &evidence.envelope}}) {
      if (arrays->contains(name)) lines += describe(label, arrays->at(name));
    }
  }
  return lines;
}

}  // namespace twinstep
