#pragma once

#include "graph/scheduling/schedule.h"

namespace kingpost {

/// Where a temporary is copied whole into another storage, moves it there and drops the copy, if
/// every step that touches it can take the new strides. So the parts of a concatenation are
/// computed in place, and attention writes its heads where the next product reads them.
void elide_copies(Schedule& schedule, Backend& backend);

}  // namespace kingpost
