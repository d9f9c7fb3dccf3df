#pragma once

#include <vector>

#include "harness/launch/implementation.h"
#include "harness/timing/ceilings.h"

namespace kingpost {

/// A rough guess at the seconds that these implementations will spend on a case.
double guess_seconds(const Case& test_case, const std::vector<Implementation*>& implementations,
                     const Settings& settings, Ceilings& ceilings);

}  // namespace kingpost
