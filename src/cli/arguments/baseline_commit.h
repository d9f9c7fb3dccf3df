// `--baseline COMMIT`.
#pragma once

#include "harness/settings.h"

namespace kingpost::cli {

/// If the baseline is no file but a commit of the kernel's repository, sets `baseline_copy` to the
/// kernel as it was then. The rest of that tree lies around it, for what it includes or imports.
void check_out_baseline(Settings& settings);

}  // namespace kingpost::cli
