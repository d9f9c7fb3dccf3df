// What to say of a file that is no suite.
#pragma once

#include <string_view>

namespace kingpost {

/// Whether a fault in it is best reported as a fault of JSON.
bool may_be_json(std::string_view text);

/// Throws Error, with what the text looks like and which formats are read.
[[noreturn]] void refuse_format(std::string_view text);

}  // namespace kingpost
