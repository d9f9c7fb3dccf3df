// SOL-ExecBench's score, which places a time between a baseline's and the roofline.
#pragma once

#include "history/run.h"

namespace kingpost {

/// 1 at the roofline, 0.5 at the baseline, and towards 0 for what is slower.
double sol_score(double ns, double baseline_ns, double floor_ns);

/// With the fastest peer as the baseline. Empty unless the case is a definition's workload, and the
/// result is ours or the user's, and both were timed.
std::optional<double> sol_score(const CaseRecord& record, const Result& result);

}  // namespace kingpost
