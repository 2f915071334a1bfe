#include <core/errors.hpp>
#include <core/text.hpp>

#include "campaign/catalog.hpp"
#include "campaign/prepare.hpp"
#include "campaign/supervisor.hpp"
#include "verbs/verbs.hpp"

namespace twinstep {

int run_verb(const Options& options) {
  std::vector<DType> dtypes;
  for (const std::string& name : options.dtypes) {
    const std::optional<DType> dtype = parse_dtype(name);
    if (!dtype || *dtype > bf16) {
      throw UsageError(text("--dtype cannot be '{}'; choose from fp32, tf32, fp16, bf16", name));
    }
    dtypes.push_back(*dtype);
  }
  // Bad usage outranks a missing GPU, so the names are looked up first.
  std::vector<LocatedTarget> targets =
      Catalog(options.modules).select(options.operands, options.reference);
  narrow_dtypes(targets, dtypes);
  Campaign campaign = make_campaign(options);
  campaign.targets = std::move(targets);
  check_targets(campaign.targets, campaign.device.facts, campaign.pins,
                campaign.runner.worker.timeout);
  return conclude(run_campaign(campaign), options);
}

}  // namespace twinstep
