// The calls that an implementation must get right before it is timed: draws of the case's inputs,
// and variations of them.
#pragma once

#include "harness/run/case_run.h"
#include "harness/run/implementation_run.h"

namespace kingpost {

/// How many draws of the inputs the suite's rule needs.
int draws_to_check(const Case& test_case, const Cost& cost, bool timed);

/// Whether variations are tried. They cost a reference each, which `bench` spends on a large case
/// only for a user's code.
bool tries_variations(const Cost& cost, bool timed, bool has_user_code);

/// Qualifies the implementations, and leaves one of the case's own draws staged. Throws Failure if
/// the reference fails, or its bound does not bite.
void check_runs(const std::vector<ImplementationRun*>& runs, const CaseContext& context,
                Oracle& oracle, const DrawTraits& traits);

/// Checks the user code that has passed again, with gains and biases that are not 1 and 0. Those
/// may be constants or a model's weights, so it is a case of its own.
void check_other_gains(const Case& test_case, const std::vector<Implementation*>& implementations,
                       const CaseResources& resources, CaseOutcome& outcome);

}  // namespace kingpost
