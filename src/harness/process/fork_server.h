// New Python processes that need not import their libraries again.
#pragma once

#include <array>

#include "harness/process/process.h"

namespace kingpost {

/// A process that has made its imports and runs no user code. Each of its forks becomes a keeper
/// with a worker under it. python/kingpost_worker/forking.py is the other half.
class ForkServer {
 public:
  ForkServer(const Command& command, std::string executable);

  /// Starts `command`, whose `argv` is the worker's arguments, and returns the keeper's id. The
  /// descriptors become its output, channel, memory and lifeline. Throws Failure.
  pid_t start(const Command& command, const std::string& scratch,
              const std::array<int, 4>& descriptors);

 private:
  std::string executable_;
  Process process_;
};

}  // namespace kingpost
