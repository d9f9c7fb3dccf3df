// Text that several pages of `--help` end with.
#pragma once

#include <string>
#include <string_view>

namespace kingpost::cli {

/// What a SUITE is, and then the examples.
std::string listing_footer(std::string_view examples);

/// The same without the list of operators, and then the exit statuses of `check`, `bench` and
/// `tune`.
std::string measuring_footer(std::string_view examples);

}  // namespace kingpost::cli
