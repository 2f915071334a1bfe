// Measures the checks, by planting faults in a target's PTX.
#pragma once

#include <reports/summary.hpp>

#include "campaign/settings.hpp"

namespace twinstep {

/// Adds to the summary. A target that fails as it is gets a finding, and no mutants.
void test_mutants(const Campaign& campaign, LocatedTarget target, std::int64_t count,
                  RunSummary& summary);

}  // namespace twinstep
