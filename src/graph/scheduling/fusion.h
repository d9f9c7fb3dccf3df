#pragma once

#include <functional>
#include <vector>

#include "graph/scheduling/step.h"

namespace kingpost {

/// Whether a group's nodes fit together, and the back end has a kernel for them.
using GroupFilter = std::function<bool(const Group&)>;

/// Joins `nodes` into the largest groups that `supported` accepts, through any reshapes between
/// them. No value is computed twice: one that is used outside its group is kept.
std::vector<Group> fuse(const GraphData& graph, const Views& views, const std::vector<int>& nodes,
                        const GroupFilter& supported);

}  // namespace kingpost
