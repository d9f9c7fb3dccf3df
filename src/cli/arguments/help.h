// The text that ends each page of `--help`.
#pragma once

#include <string>
#include <string_view>

namespace kingpost::cli {

/// `command` is empty for the first page.
std::string help_footer(std::string_view command);

}  // namespace kingpost::cli
