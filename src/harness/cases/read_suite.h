#pragma once

#include <string>
#include <vector>

#include "suites/load.h"

namespace kingpost {

/// Whatever a command line's argument names: a suite, a task file, or PyTorch problems. A case that
/// `filters` leave out may be given by name only.
Suite read_suite(const std::string& argument, const LoadOptions& options,
                 const std::vector<std::string>& filters);

}  // namespace kingpost
