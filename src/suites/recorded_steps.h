// Measuring where the time of a call goes.
#pragma once

#include <functional>

#include "suites/workload.h"

namespace kingpost {

/// Calls for about that long, in turn with and without a `StepLog`, and gives:
///
///   {"whole_ns": the median of the plain calls, "calls": their number,
///    "steps": [{"label", "layers", "kernel", "method", "runs" in a call, "median_ns" for them all,
///               the fields of `Cost` and "constant_bytes" for one run,
///               "graph": as the text of a graph in kingpost's own format, or ""}],
///    "trace": [[step, start_ns, ns]] and "traced_ns", for the median call that was logged}
Json record_steps(const std::function<void()>& call, double seconds);

}  // namespace kingpost
