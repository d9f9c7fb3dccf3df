// One case, from admission to results.
#pragma once

#include <memory>
#include <vector>

#include "harness/checking/oracle.h"
#include "harness/session/dump_folder.h"
#include "harness/session/roster.h"
#include "harness/timing/ceilings.h"

namespace kingpost {

/// What a session lends to each case.
struct Facilities {
  const Settings& settings;
  const Context& context;
  Parallel& parallel;
  Ceilings& ceilings;
  DumpFolder& dumps;
  int memory;
  /// Whether the session has any user code.
  bool guarded;
};

/// From the case's graph, or as its task file states it.
Cost cost_of(const Case& test_case);

/// Throws Failure if a task file cannot be opened.
std::unique_ptr<Oracle> oracle_for(const Case& test_case, const Facilities& facilities);

/// The results are in the order of `contestants`. Only Interrupted is thrown.
CaseOutcome run_case(const Case& test_case, const std::vector<Contestant*>& contestants,
                     const Facilities& facilities);

}  // namespace kingpost
