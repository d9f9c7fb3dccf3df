// Which cases ask for the same thing under other names.
#pragma once

#include <string>

#include "suites/case.h"

namespace kingpost {

/// Of the cases that share this key, a session measures only the first, and repeats its result for
/// the others. It is empty for a case that shares nothing.
std::string computation_key(const Case& test_case);

}  // namespace kingpost
