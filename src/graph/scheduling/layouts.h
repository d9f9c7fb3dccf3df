#pragma once

#include "graph/scheduling/schedule.h"

namespace kingpost {

/// Gives the temporaries among convolutions strides with the channels last, where the back end's
/// kernels take those. No step is added: the first and the last convert what they have in cache.
void choose_layouts(Schedule& schedule, Backend& backend);

}  // namespace kingpost
