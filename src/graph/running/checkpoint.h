#pragma once

#include <functional>

namespace kingpost {

/// Called between two kernels while they are loaded or run, and between the blocks of an upload,
/// with the back end's turn held. It stops the work by throwing. It may be empty.
using Checkpoint = std::function<void()>;

}  // namespace kingpost
