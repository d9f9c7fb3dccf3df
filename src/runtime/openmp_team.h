#pragma once

#include <memory>
#include <string>

#include "base/parallel.h"

namespace kingpost {

/// Loops on the threads of the OpenMP runtime that a loaded library uses. Those spin for
/// milliseconds after that library's own loops, and would take the cores from any others.
/// Null if the library has no such runtime. Throws Error if it is not loaded.
std::shared_ptr<Parallel> openmp_team(const std::string& library, int threads);

}  // namespace kingpost
