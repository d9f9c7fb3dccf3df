// Telling apart the kernels that have one file name in different folders.
#pragma once

#include <map>
#include <string>

#include "harness/session/session.h"

namespace kingpost::cli {

/// `RunHeader::kernel_paths` for these settings.
std::map<std::string, std::string> paths_of_namesakes(const Settings& settings);

}  // namespace kingpost::cli
