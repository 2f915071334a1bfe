#pragma once

#include "verbs/verbs.hpp"

namespace twinstep {

/// Submits `options.slurm` shards as a job array, and a job that then merges their reports.
void submit_to_slurm(const Options& options, const Campaign& campaign);

}  // namespace twinstep
