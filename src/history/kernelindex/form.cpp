#include "history/kernelindex/form.h"

#include <unicode/unistr.h>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "history/kernelindex/digest.h"
#include "history/schema.h"
#include "suites/text.h"

namespace kingpost::kernelindex {
namespace {

using Faults = std::vector<std::string>;

/// Past this many, the rest of a list or an object is not looked at.
constexpr std::size_t most_faults = 100;

void expected(std::string_view wanted, const Json& value, const std::string& path, Faults& faults) {
  const std::string got = value.is_string()   ? excerpt(value.get<std::string>())
                          : value.is_array()  ? fmt::format("a list of {}", value.size())
                          : value.is_object() ? "an object"
                                              : compact_text(value);
  faults.push_back(
      fmt::format("{}: expected {}, not {}", path.empty() ? "the document" : path, wanted, got));
}

std::string member_path(const std::string& path, std::string_view key) {
  return fmt::format("{}{}{}", path, path.empty() ? "" : ".", shortened(key));
}

std::string_view bare_name(std::string_view name) { return name.substr(0, name.find('?')); }

}  // namespace

Form satisfying(std::string wanted, std::function<bool(const Json&)> test) {
  return [wanted = std::move(wanted), test = std::move(test)](
             const Json& value, const std::string& path, Faults& faults) {
    if (!test(value)) expected(wanted, value, path, faults);
  };
}

Form text(std::size_t longest) {
  return satisfying(
      fmt::format("text of at most {} characters", longest), [longest](const Json& value) {
        return value.is_string() &&
               std::cmp_less_equal(
                   icu::UnicodeString::fromUTF8(value.get<std::string>()).countChar32(), longest);
      });
}

Form spelled(std::string wanted, std::string first, std::string rest, std::size_t longest) {
  return satisfying(std::move(wanted),
                    [first = std::move(first), rest = std::move(rest), longest](const Json& value) {
                      const std::string word = value.is_string() ? value.get<std::string>() : "";
                      return word.find_first_of(first) == 0 && word.size() <= longest &&
                             word.find_first_not_of(rest, 1) == std::string::npos;
                    });
}

Form one_of(std::string_view words) {
  const std::vector<std::string_view> views = split(words, " ");
  const std::vector<std::string> choices(views.begin(), views.end());
  return satisfying(
      (choices.size() > 1 ? "one of " : "") + join(choices), [choices](const Json& value) {
        return value.is_string() && std::ranges::count(choices, value.get<std::string>()) > 0;
      });
}

Form integer(double least) {
  return satisfying(least < 0 ? "a whole number within 2^53"
                              : fmt::format("a whole number from {} to 2^53", least),
                    [least](const Json& value) {
                      if (!value.is_number()) return false;
                      const auto amount = value.get<double>();
                      return amount == std::floor(amount) && amount >= least &&
                             std::abs(amount) <= static_cast<double>(largest_integer);
                    });
}

Form number(double least, double most) {
  const std::string range = std::isinf(least)  ? ""
                            : std::isinf(most) ? fmt::format(" of at least {}", least)
                                               : fmt::format(" from {} to {}", least, most);
  return satisfying("a number" + range, [least, most](const Json& value) {
    return value.is_number() && value.get<double>() >= least && value.get<double>() <= most;
  });
}

Form list_of(Form item, std::size_t least, std::size_t most) {
  return [item = std::move(item), least, most](const Json& value, const std::string& path,
                                               Faults& faults) {
    if (!value.is_array()) return expected("a list", value, path, faults);
    if (value.size() < least || value.size() > most) {
      expected(fmt::format("a list of {}{}", least == most ? "" : "at least ", least), value, path,
               faults);
    }
    for (std::size_t i = 0; i < value.size() && faults.size() < most_faults; ++i) {
      item(value[i], fmt::format("{}[{}]", path, i), faults);
    }
  };
}

Form map_of(Form key, Form value) {
  return [key = std::move(key), value = std::move(value)](const Json& map, const std::string& path,
                                                          Faults& faults) {
    if (!map.is_object()) return expected("an object", map, path, faults);
    for (const auto& member : map.items()) {
      if (faults.size() >= most_faults) return;
      key(member.key(), "a key of " + path, faults);
      value(member.value(), member_path(path, member.key()), faults);
    }
  };
}

Form object(std::vector<std::pair<std::string_view, Form>> members) {
  return
      [members = std::move(members)](const Json& value, const std::string& path, Faults& faults) {
        if (!value.is_object()) return expected("an object", value, path, faults);
        std::vector<std::string> names;
        for (const auto& [name, form] : members) {
          const std::string& key = names.emplace_back(bare_name(name));
          if (value.contains(key)) {
            form(value.at(key), member_path(path, key), faults);
          } else if (key == name) {
            faults.push_back(member_path(path, key) + ": this field is missing");
          }
        }
        for (const auto& member : value.items()) {
          if (faults.size() >= most_faults) return;
          if (std::ranges::count(names, member.key()) > 0) continue;
          faults.push_back(fmt::format("{}: unknown field; the fields here are {}",
                                       member_path(path, member.key()), join(names)));
        }
      };
}

}  // namespace kingpost::kernelindex
