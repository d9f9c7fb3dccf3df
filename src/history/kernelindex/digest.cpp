#include "history/kernelindex/digest.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "harness/files.h"
#include "history/schema.h"
#include "suites/text.h"

namespace kingpost::kernelindex {
namespace {

/// As ECMAScript writes it: the fewest digits that identify the double, with an exponent only
/// below 1e-6 and from 1e21.
std::string canonical_number(double value) {
  if (value == 0) return "0";
  if (value < 0) return "-" + canonical_number(-value);
  std::array<char, 32> buffer{};
  char* const begin = buffer.data();
  const std::string text(
      begin, std::to_chars(begin, begin + buffer.size(), value, std::chars_format::scientific).ptr);
  const std::string mantissa = text.substr(0, text.find('e'));
  const int exponent = std::stoi(text.substr(mantissa.size() + 1));
  if (exponent < -6 || exponent >= 21) return fmt::format("{}e{:+}", mantissa, exponent);

  std::string digits = mantissa;
  std::erase(digits, '.');
  if (exponent < 0) return "0." + std::string(-exponent - 1, '0') + digits;
  if (exponent + 1 < std::ssize(digits)) return digits.insert(exponent + 1, ".");
  digits.resize(exponent + 1, '0');
  return digits;
}

/// UTF-16 differs from UTF-8 in one way: U+E000 to U+FFFF, whose first bytes are EE and EF, come
/// after every character that needs surrogates.
bool precedes_in_utf16(std::string_view a, std::string_view b) {
  const auto rank = [](unsigned char byte) {
    return byte == 0xEE || byte == 0xEF ? byte + 0x100 : +byte;
  };
  return std::ranges::lexicographical_compare(a, b, {}, rank, rank);
}

bool is_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

/// Makes whole nanoseconds of the durations in `value`, at any depth.
void normalise_durations(Json& value) {
  if (value.is_structured()) {
    for (Json& item : value) normalise_durations(item);
  } else if (const auto ns = duration_ns(value)) {
    value = *ns;
  }
}

void normalise_support(Json& support) {
  for (Json& list : support) {
    if (!list.is_array() || !std::ranges::all_of(list, &Json::is_string)) continue;
    auto words = list.get<std::vector<std::string>>();
    std::ranges::sort(words, precedes_in_utf16);
    words.erase(std::unique(words.begin(), words.end()), words.end());
    list = words;
  }
}

}  // namespace

std::string canonical_json(const Json& value) {
  if (value.is_number()) return canonical_number(value.get<double>());
  if (!value.is_structured()) return compact_text(value);
  std::vector<std::string> parts;
  if (value.is_array()) {
    for (const Json& item : value) parts.push_back(canonical_json(item));
    return "[" + join(parts, ",") + "]";
  }
  for (const auto& member : value.items()) parts.push_back(member.key());
  std::ranges::sort(parts, precedes_in_utf16);
  for (std::string& key : parts) key = compact_text(key) + ":" + canonical_json(value.at(key));
  return "{" + join(parts, ",") + "}";
}

std::optional<std::int64_t> duration_ns(const Json& value) {
  const auto whole = [](double ns) {
    const bool fits = ns >= 0 && ns <= static_cast<double>(largest_integer) && ns == std::floor(ns);
    return fits ? std::optional(static_cast<std::int64_t>(ns)) : std::nullopt;
  };
  if (value.is_number()) return whole(value.get<double>());
  if (!value.is_string()) return std::nullopt;

  constexpr std::array<std::pair<std::string_view, double>, 5> units{
      {{"ns", 1}, {"us", 1e3}, {"\u00B5s", 1e3}, {"ms", 1e6}, {"s", 1e9}}};
  const auto text = value.get<std::string>();
  const std::string amount = text.substr(0, text.find_first_not_of("0123456789."));
  const std::string_view rest = std::string_view(text).substr(amount.size());
  const std::vector<std::string_view> sides = split(amount, ".");
  if (sides.size() > 2 || !std::ranges::all_of(sides, is_digits)) return std::nullopt;
  for (const auto& [unit, factor] : units) {
    if (rest.ends_with(unit) && rest.size() <= unit.size() + 1 && trim(rest) == unit) {
      return whole(std::round(std::strtod(amount.c_str(), nullptr) * factor));
    }
  }
  return std::nullopt;
}

std::string digest_of(const Json& document) {
  Json body = Json::object();
  for (const char* key : {"apiVersion", "kind", "spec"}) {
    if (document.contains(key)) body[key] = document.at(key);
  }
  const auto normalise = [&body](const char* path, void (*step)(Json&)) {
    if (!value_at(body, path).is_null()) step(body[Json::json_pointer(path)]);
  };
  normalise("/spec/timing/latencyNs", normalise_durations);
  normalise("/spec/measurement/warmupDuration", normalise_durations);
  normalise("/spec/support", normalise_support);
  return "sha256:" + content_digest(canonical_json(body));
}

const Json& value_at(const Json& root, std::string_view path) {
  static const Json nothing;
  const Json* value = &root;
  for (const std::string_view key : split(path.substr(1), "/")) {
    const auto member = value->find(std::string(key));
    if (member == value->end()) return nothing;
    value = &*member;
  }
  return *value;
}

std::string text_at(const Json& root, std::string_view path) {
  const Json& value = value_at(root, path);
  return value.is_string() ? value.get<std::string>() : "";
}

}  // namespace kingpost::kernelindex
