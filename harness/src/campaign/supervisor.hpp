// Spreads cases over judges, and owns the files and the reports.
#pragma once

#include "campaign/settings.hpp"

namespace twinstep {

/// Prints each finding and each target's counts as they come. Results are taken in the order of
/// the cases, so the summary does not depend on the number of jobs.
RunSummary run_campaign(const Campaign& campaign);

}  // namespace twinstep
