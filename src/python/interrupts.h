#pragma once

#include <chrono>

#include "graph/running/checkpoint.h"

namespace kingpost::python {

/// Runs Python's signal handlers from work that has released the GIL and holds no turn, and throws
/// what one raises.
void run_signal_handlers();

/// Lets Ctrl-C raise KeyboardInterrupt in work that has released the GIL. A handler of the user's
/// own waits for the end of the work, since it might need the turn that the work holds.
class InterruptWatch {
 public:
  /// It refers to this object.
  Checkpoint checkpoint() {
    return [this] { look(); };
  }

 private:
  void look();

  std::chrono::steady_clock::time_point last_look_ = std::chrono::steady_clock::now();
};

}  // namespace kingpost::python
