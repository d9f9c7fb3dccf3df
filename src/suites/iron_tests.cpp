#include "suites/iron_tests.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "suites/document.h"
#include "suites/embedded.h"
#include "suites/values.h"

namespace kingpost {
namespace {

constexpr std::size_t longest_iron_test = 400;

const Field& iron_tests() {
  static const Field tests = parse_document(embedded_suite_file("graphs/iron-tests.json"));
  return tests;
}

/// A hyphen before a digit is a number's own, as in 1e-05.
std::vector<std::string> pairs_in(std::string_view text) {
  std::vector<std::string> pairs;
  for (const std::string_view piece : split(text, "-")) {
    if (!pairs.empty() && !piece.empty() && std::isdigit(static_cast<unsigned char>(piece[0]))) {
      pairs.back().append("-").append(piece);
    } else {
      pairs.emplace_back(piece);
    }
  }
  return pairs;
}

bool form_reads(const Field& form, const std::string& key) {
  const auto mentions = [&](const Field& value) {
    return value.is_text() && std::ranges::count(split(value.text().substr(1), " "), key) != 0;
  };
  return std::ranges::any_of(form.members_of("set"), mentions) ||
         std::ranges::any_of(form.members_of("words"), [&](auto& word) { return word.has(key); });
}

}  // namespace

std::optional<IronTest> find_iron_test(std::string_view line) {
  constexpr std::string_view prefix = "test_";
  const std::size_t path_end = line.find("::test_");
  const std::size_t start = line.find(prefix, path_end == line.npos ? 0 : path_end);
  if (start == line.npos) return std::nullopt;
  const std::string_view rest = line.substr(start + prefix.size(), longest_iron_test);
  const std::size_t open = rest.find_first_of("[ ");
  const std::size_t close = rest.find(']');
  if (close == rest.npos || open > close || rest[open] != '[') return std::nullopt;
  IronTest found{std::string(rest.substr(0, open)),
                 std::string(rest.substr(open + 1, close - open - 1))};
  if (found.pairs.starts_with("iter")) found.pairs.erase(0, found.pairs.find('-') + 1);
  const bool is_known = iron_tests().at("tests").has(found.test);
  if (!is_known && line.substr(0, start).find("iron/") == line.npos) return std::nullopt;
  return found;
}

Attributes iron_values(const Field& form, const GraphTemplate& graph, const Attributes& given) {
  Attributes values{{"dtype", std::string("bf16")}};
  for (const Field& value : form.members_of("set")) {
    try {
      values[value.key()] = graph.convert(value.key(), evaluate_attribute(value.as_root(), given));
    } catch (const Error& error) {
      reject("{} in {}: {}", value.display().substr(1), form.key(), error.what());
    }
  }
  return values;
}

void fill_iron_test(const IronTest& test, Case& target) {
  const std::optional<Field> form = iron_tests().at("tests").find(test.test);
  if (!form) fail(ErrorKind::unsupported, "kingpost does not know this IRON operator");
  if (form->has("unsupported")) fail(ErrorKind::unsupported, "{}", form->at("unsupported").text());
  const std::vector<std::string> placing = iron_tests().at("placing").texts();
  Attributes given;
  for (const Field& usual : form->members_of("usual")) given[usual.key()] = usual.attribute();
  for (const std::string& pair : pairs_in(test.pairs)) {
    const std::size_t joint = pair.rfind('_');
    if (joint == pair.npos) reject("expected key_value, not {}", excerpt(pair));
    const std::string key = pair.substr(0, joint);
    const std::string value = pair.substr(joint + 1);
    const bool places = std::ranges::count(placing, key) != 0;
    if (!places && !form_reads(*form, key)) {
      fail(ErrorKind::unsupported, "kingpost does not know what {} means for {}", excerpt(key),
           test.test);
    }
    if (value == "None") continue;
    given[key] = parse_value(value);
    if (places) target.parameters[key] = given[key];
  }
  const GraphTemplate& graph = builtin_graphs().at(form->at("graph").text());
  Attributes values = iron_values(*form, graph, given);
  for (const Field& word : form->members_of("words")) {
    const Field choices = word.members().front();
    const int64_t index = given.contains(choices.key()) ? to_integer(given[choices.key()]) : 0;
    if (index < 0 || index >= std::ssize(choices.texts())) {
      reject("{} cannot be {}", choices.key(), index);
    }
    values[word.key()] = choices.texts()[index];
  }
  target.workload = graph.instantiate(values);
  target.parameters.merge(graph.parameters(values));
}

}  // namespace kingpost
