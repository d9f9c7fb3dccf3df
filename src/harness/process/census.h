// What a command's processes are doing, with its compilers told apart from the rest.
#pragma once

#include <sys/types.h>

#include "base/sizes.h"

namespace kingpost {

struct Census {
  /// Whether a compiler is running, or the command says that it is compiling in its own process.
  bool compiling = false;
  /// Of the compilers, and all that they have started.
  int64_t compiler_bytes = 0;
  /// Of the other processes, apart from the command's own.
  int64_t other_bytes = 0;
};

/// Of the descendants of `keeper`. A compiler is known by its process's name.
Census take_census(pid_t keeper, pid_t command);

}  // namespace kingpost
