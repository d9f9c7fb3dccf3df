// What counts against a run.
#pragma once

#include <string>

#include "history/run.h"

namespace kingpost::cli {

/// A rival's failure is shown, but is not the user's to answer for.
bool fails_the_run(const Result& result);
bool is_regression(const Comparison& comparison);

/// The message for a run in which none of the user's code was checked. `declined` is the first of
/// that code's results, which are all `unsupported`.
std::string nothing_checked(const std::string& case_name, const Result& declined);

/// Shows the reason too, where the tables have no failure that gives it.
int exit_status(const Run& run);

}  // namespace kingpost::cli
