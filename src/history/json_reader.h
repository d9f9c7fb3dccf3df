// Parsing JSON in time proportional to its length. The library's own parser searches an ordered
// object for each new key and, if it is to limit the depth, a list for each new item.
#pragma once

#include <iosfwd>

#include "suites/workload.h"

namespace kingpost {

/// Throws Error if the text is not JSON, or nests too deeply to be copied.
Json read_json(std::istream& stream);

/// The fields of the outermost object and of its objects, with all below them left empty. It holds
/// little memory, however long the lists are.
Json read_json_outline(std::istream& stream);

}  // namespace kingpost
