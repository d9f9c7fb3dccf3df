// Parsing JSON in time proportional to its length. The library's own parser searches an ordered
// object for each new key and, if it is to limit the depth, a list for each new item.
#pragma once

#include <string_view>

#include "suites/workload.h"

namespace kingpost {

/// Throws Error if the text is not JSON, repeats a key, or nests too deeply to be copied.
Json read_json(std::string_view text);

/// The fields of the outermost object and of its objects, with all below them left empty. It holds
/// little memory, however long the lists are.
Json read_json_outline(std::string_view text);

}  // namespace kingpost
