// Finding, in what a process printed, why it ended.
#pragma once

#include <string>
#include <string_view>

namespace kingpost {

/// A library's worker starts lines with these as it crashes: one about the address, and one for
/// each frame, with an offset and then a file.
inline constexpr std::string_view fault_mark = "kingpost fault: ";
inline constexpr std::string_view frame_mark = "kingpost frame: ";

/// The end of a message: a sanitizer's report, or the fault with its backtrace and the last lines
/// of the output. Empty if there is no output.
std::string last_words_in(std::string_view output);

}  // namespace kingpost
