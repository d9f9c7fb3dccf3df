// From the bytes of a text file to UTF-8.
#pragma once

#include <string>
#include <string_view>

namespace kingpost {

/// The file is in the encoding that its byte-order mark states, or else in UTF-8. The mark is
/// dropped. Throws Error, naming the line and the cause, if it is not.
std::string to_utf8(std::string_view bytes);

}  // namespace kingpost
