#include "cli/arguments/values.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>

#include "base/error.h"
#include "suites/text.h"

namespace kingpost::cli {
namespace {

/// Empty unless all of `text` is the number.
template <class Number>
std::optional<Number> whole_text_as(std::string_view text) {
  Number value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

std::optional<double> bytes_in_unit(std::string_view unit) {
  if (unit.empty()) return std::nullopt;
  const auto letter = static_cast<char>(std::toupper(static_cast<unsigned char>(unit.front())));
  const std::size_t power = std::string_view("KMGT").find(letter);
  const std::string_view rest = unit.substr(1);
  if (power == std::string_view::npos || !(rest.empty() || rest == "B" || rest == "iB")) {
    return std::nullopt;
  }
  return std::pow(1024.0, static_cast<double>(power + 1));
}

}  // namespace

std::uint64_t parse_whole(std::string_view flag, std::string_view text, std::uint64_t least,
                          std::uint64_t most) {
  const auto value = whole_text_as<std::uint64_t>(text);
  if (!value || *value < least || *value > most) {
    reject("{} takes a whole number from {} to {}, not '{}'", flag, least, most, text);
  }
  return *value;
}

double parse_real(std::string_view flag, std::string_view text, double least, double most) {
  const auto value = whole_text_as<double>(text);
  if (!value || std::isnan(*value) || *value < least || *value > most) {
    reject("{} takes a number from {} to {}, not '{}'", flag, least, most, text);
  }
  return *value;
}

std::pair<std::string, std::vector<std::int64_t>> parse_sweep(std::string_view flag,
                                                              std::string_view text) {
  const std::size_t equals = text.find('=');
  if (equals == 0 || equals == std::string_view::npos) {
    reject("{} takes NAME=V1,V2, such as TILE=16,32, not '{}'", flag, text);
  }
  std::vector<std::int64_t> values;
  for (const std::string_view word : split(text.substr(equals + 1), ",")) {
    const auto value = whole_text_as<std::int64_t>(trim(word));
    if (!value) {
      reject("{} {}: the values must be whole numbers, and '{}' is not", flag, text, word);
    }
    if (std::ranges::count(values, *value) == 0) values.push_back(*value);
  }
  if (values.empty()) reject("{} {}: there are no values", flag, text);
  return {std::string(trim(text.substr(0, equals))), values};
}

double parse_seconds(std::string_view flag, std::string_view text) {
  // Four months. A deadline this far off still fits a clock that counts nanoseconds.
  constexpr double longest = 1e7;
  const auto value = whole_text_as<double>(text);
  if (!value || std::isnan(*value) || *value <= 0 || *value > longest) {
    reject("{} takes a number of seconds above 0 and up to {:.0f}, not '{}'", flag, longest, text);
  }
  return *value;
}

double parse_gflop(std::string_view flag, std::string_view text) {
  const auto value = whole_text_as<double>(text);
  if (!value || std::isnan(*value) || *value < 0) {
    reject("{} takes a number of 0 or more, such as 100 or 0.5, not '{}'", flag, text);
  }
  return *value;
}

double parse_percent(std::string_view flag, std::string_view text) {
  const auto value =
      whole_text_as<double>(text.ends_with('%') ? text.substr(0, text.size() - 1) : text);
  if (!value || !std::isfinite(*value) || *value < 0) {
    reject("{} takes a percentage of 0 or more, not '{}'", flag, text);
  }
  return *value;
}

std::int64_t parse_size(std::string_view flag, std::string_view text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
  const auto count = whole_text_as<double>(digits);
  const auto unit = bytes_in_unit(text.substr(digits.size()));
  const double bytes = count && unit ? *count * *unit : 0;
  if (bytes < 1 || bytes > 0x1p60) {
    reject("{} takes a size with its unit, such as 512M or 4G, not '{}'", flag, text);
  }
  return static_cast<std::int64_t>(bytes);
}

}  // namespace kingpost::cli
