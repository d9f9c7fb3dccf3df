#pragma once

#include "suites/workload.h"
#include "text/json_cursor.h"

namespace kingpost {

/// A value in a suite's file.
using Field = JsonCursor<Json>;

}  // namespace kingpost
