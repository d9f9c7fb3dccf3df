// What each command's `--json` writes, and so may replace.
#pragma once

#include "history/output_file.h"

namespace kingpost::cli {

/// Of `info` and `list`.
OutputKind description_kind();
/// Of `check`, `bench` and `merge`.
OutputKind results_kind();
OutputKind tuning_kind();
OutputKind comparison_kind();
OutputKind profile_kind();
/// Of `history`.
OutputKind listing_kind();

}  // namespace kingpost::cli
