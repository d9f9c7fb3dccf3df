// Cutting and joining UTF-8 strings.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace kingpost {

std::string_view trim(std::string_view text);
/// Of ASCII's letters.
std::string lower_case(std::string_view text);
std::vector<std::string_view> split(std::string_view text, std::string_view separator);
std::string join(const std::vector<std::string>& words, std::string_view separator = ", ");

/// At most `longest` bytes: the start of `text`, ending in "..." if there is more.
std::string shortened(std::string_view text, std::size_t longest = 63);
/// That in quotes, and on one line.
std::string excerpt(std::string_view text, std::size_t longest = 63);

}  // namespace kingpost
