// Inputs that no kernel can have seen before.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "kingpost/source.h"

namespace kingpost {

/// One call's inputs: a source for each of the workload's, of which the constants are not used.
/// They are kept, not named by a seed, since a task's generator need not repeat itself.
using CallInputs = std::shared_ptr<const std::vector<SourcePtr>>;
/// Those that the staging area holds.
inline const CallInputs as_staged;

bool have_same_elements(const Source& a, const Source& b);

/// Gives each floating-point input a random scale from 0.5 to 1, which keeps its zeros, its order
/// and its symmetries. One of whole numbers may be indices or a mask, so it is spared if it can be.
void scale_at_random(std::vector<SourcePtr>& inputs);

}  // namespace kingpost
