// The calls that an entrant must get right before it is timed: draws of the case's inputs, and
// variations of them.
#pragma once

#include "harness/session/case_run.h"
#include "harness/session/entrant.h"

namespace kingpost {

/// How many draws of the inputs the suite's rule needs.
int draws_to_check(const Case& test_case, const Cost& cost, bool timed);

/// Whether variations are tried. They cost a reference each, which `bench` spends on a large case
/// only for a user's code.
bool tries_variations(const Cost& cost, bool timed, bool has_user_code);

/// Qualifies the entrants, and leaves one of the case's own draws on the stage. Throws Failure if
/// the reference fails, or its bound does not bite.
void check_entrants(const std::vector<Entrant*>& entrants, const Venue& venue, Oracle& oracle,
                    const DrawTraits& traits);

/// Checks the user code that has passed again, with gains and biases that are not 1 and 0. Those
/// may be constants or a model's weights, so it is a case of its own.
void check_other_gains(const Case& test_case, const std::vector<Contestant*>& contestants,
                       const Facilities& facilities, CaseOutcome& outcome);

}  // namespace kingpost
