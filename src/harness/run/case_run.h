// One case, from admission to results.
#pragma once

#include <memory>
#include <vector>

#include "harness/cases/case_kind.h"
#include "harness/checking/oracle_cache.h"
#include "harness/dumps/dump_folder.h"
#include "harness/launch/implementation.h"
#include "harness/timing/ceilings.h"

namespace kingpost {

/// What a session lends to each case.
struct CaseResources {
  const Settings& settings;
  const Context& context;
  Parallel& parallel;
  Ceilings& ceilings;
  DumpFolder& dumps;
  int memory;
  /// Whether the session has any user code.
  bool guarded;
  /// Null unless the session stays warm.
  OracleCache* oracles = nullptr;
};

/// Throws Failure if it cannot be made.
std::shared_ptr<Oracle> oracle_for(const Case& test_case, const CaseResources& resources,
                                   bool has_other_gains = false);

/// The results are in the order of `implementations`. Only Interrupted is thrown.
CaseOutcome run_case(const Case& test_case, const std::vector<Implementation*>& implementations,
                     const CaseResources& resources);

}  // namespace kingpost
