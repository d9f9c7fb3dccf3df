// Writing an export into a folder that may hold earlier ones, and other things.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "history/kernelindex/export.h"

namespace kingpost::kernelindex {

/// Returns the documents that it left alone because someone has edited them. Throws Error,
/// having written nothing, if one of its names is taken by a file that no export wrote.
std::vector<std::string> write_export(const Export& exported, const std::filesystem::path& folder);

}  // namespace kingpost::kernelindex
