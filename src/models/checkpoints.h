// Where a caller may stop a model's long work, by throwing. The model stays usable.
#pragma once

#include "graph/running/checkpoint.h"

namespace kingpost::llama {

/// Either may be empty.
struct Checkpoints {
  Checkpoint between_kernels{};
  /// Between a prompt's chunks, where the back end's turn is not held.
  Checkpoint between_chunks{};
};

}  // namespace kingpost::llama
