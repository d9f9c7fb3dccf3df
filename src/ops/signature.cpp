#include "ops/signature.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "ops/arguments.h"

namespace kingpost {
namespace {

struct InputKind {
  std::string_view word, phrase;
  bool (*accepts)(DType);
};

/// In the order of `InputRule::Kind`.
constexpr auto input_kinds = std::to_array<InputKind>(
    {{"", "f32, f16 or bf16", is_float},
     {"any", "", [](DType) { return true; }},
     {"index", "i32 or i64", [](DType type) { return type == DType::i32 || type == DType::i64; }},
     {"mask", "bool, f32, f16 or bf16", [](DType type) { return !is_integer(type); }},
     {"bool", "bool", [](DType type) { return type == DType::boolean; }},
     {"u8", "u8", [](DType type) { return type == DType::u8; }},
     {"i32", "i32", [](DType type) { return type == DType::i32; }}});

/// In the order of `AttributeRule::Kind`.
constexpr auto attribute_kinds =
    std::to_array<std::string_view>({"flag", "int", "ints", "real", "number", "word", "dtype"});

bool take_suffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

/// What follows the mark, which is cut off with it.
std::string_view take_after(std::string_view& text, char mark) {
  const std::size_t place = text.find(mark);
  if (place == std::string_view::npos) return {};
  return std::exchange(text, text.substr(0, place)).substr(place + 1);
}

template <class Kinds, class Word>
int place_of_kind(const Kinds& kinds, std::string_view word, Word word_of) {
  const auto found = std::ranges::find(kinds, word, word_of);
  if (found == kinds.end()) fail(ErrorKind::runtime, "a signature has the unknown kind '{}'", word);
  return static_cast<int>(found - kinds.begin());
}

InputRule parse_input_rule(std::string_view text) {
  const bool is_optional = take_suffix(text, "?");
  const bool is_variadic = take_suffix(text, "...");
  const int kind = place_of_kind(input_kinds, take_after(text, ':'), &InputKind::word);
  return {text, static_cast<InputRule::Kind>(kind), is_optional, is_variadic};
}

AttributeRule parse_attribute_rule(std::string_view text) {
  using enum AttributeRule::Kind;
  const bool is_optional = take_suffix(text, "?");
  const std::string_view usual = take_after(text, '=');
  const std::string_view kind = take_after(text, ':');
  AttributeRule rule{.name = text, .is_required = !is_optional && usual.empty()};
  if (!usual.empty()) {
    rule.usual = parse_attribute(usual);
    rule.kind = std::array{flag, integer, real, word, integers}.at(rule.usual->index());
  }
  if (!kind.empty()) {
    rule.kind =
        static_cast<AttributeRule::Kind>(place_of_kind(attribute_kinds, kind, std::identity()));
  }
  return rule;
}

/// The attribute in the one form that its kind has.
Attribute normal_form(const AttributeRule& rule, const Attributes& given) {
  using enum AttributeRule::Kind;
  const Attribute& attribute = given.find(rule.name)->second;
  switch (rule.kind) {
    case flag: return bool_attribute(given, rule.name).value();
    case integer: return int_attribute(given, rule.name).value();
    case integers: integers_attribute(given, rule.name); return attribute;
    case real: return real_attribute(given, rule.name).value();
    case word: return text_attribute(given, rule.name).value();
    case dtype: return std::string(dtype_name(any_dtype_attribute(given).value()));
    case number: break;
  }
  const Number value = number_attribute(given, rule.name).value();
  if (std::isnan(to_real(value))) return std::string("nan");
  if (std::isinf(to_real(value))) return fmt::format("{}", to_real(value));
  return std::visit([](auto held) { return Attribute(held); }, value);
}

template <class T>
std::optional<T> parse_whole_text(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace

std::string_view kind_name(InputRule::Kind kind) {
  if (kind == InputRule::Kind::floating) return "float";
  return input_kinds.at(static_cast<std::size_t>(kind)).word;
}

std::string_view kind_name(AttributeRule::Kind kind) {
  return attribute_kinds.at(static_cast<std::size_t>(kind));
}

std::vector<std::string_view> split_outside_brackets(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  int depth = 0;
  for (std::size_t start = 0, end = 0; end <= text.size(); ++end) {
    const char next = end < text.size() ? text[end] : separator;
    depth += next == '[' ? 1 : next == ']' ? -1 : 0;
    if (next != separator || depth != 0) continue;
    std::string_view part = text.substr(start, end - start);
    while (part.starts_with(' ')) part.remove_prefix(1);
    while (part.ends_with(' ')) part.remove_suffix(1);
    if (!part.empty()) parts.push_back(part);
    start = end + 1;
  }
  return parts;
}

Attribute parse_attribute(std::string_view text) {
  if (text == "true" || text == "false") return text == "true";
  if (const auto whole = parse_whole_text<int64_t>(text)) return *whole;
  if (const auto real = parse_whole_text<double>(text)) return *real;
  if (!text.starts_with('[')) return std::string(text);
  std::vector<int64_t> list;
  for (const std::string_view item : split_outside_brackets(text.substr(1, text.size() - 2), ',')) {
    list.push_back(parse_whole_text<int64_t>(item).value());
  }
  return list;
}

Signature::Signature(std::string_view text) {
  std::string_view inside = take_after(text, '(');
  take_suffix(inside, ")");
  for (const std::string_view part : split_outside_brackets(take_after(inside, ';'), ',')) {
    attributes.push_back(parse_attribute_rule(part));
  }
  for (const std::string_view part : split_outside_brackets(inside, ',')) {
    inputs.push_back(parse_input_rule(part));
  }
}

std::string Signature::input_name(std::size_t index) const {
  if (inputs.front().is_variadic) return fmt::format("{}[{}]", inputs.front().name, index);
  return std::string(inputs.at(index).name);
}

InputTypes Signature::checked_inputs(InputTypes given) const {
  given.resize(std::max(given.size(), inputs.size()));
  for (std::size_t i = 0; i < given.size(); ++i) {
    const InputRule& rule = inputs.at(std::min(i, inputs.size() - 1));
    if (!given[i]) {
      if (!rule.is_optional) reject("input {} is missing", input_name(i));
      continue;
    }
    const InputKind& kind = input_kinds.at(static_cast<std::size_t>(rule.kind));
    if (!kind.accepts(given[i]->dtype)) {
      reject("{} must be {}, not {}", input_name(i), kind.phrase, dtype_name(given[i]->dtype));
    }
    byte_size(*given[i]);
  }
  return given;
}

Attributes Signature::checked_attributes(const Attributes& given) const {
  for (const auto& [name, value] : given) {
    if (std::ranges::count(attributes, name, &AttributeRule::name) != 0) continue;
    std::vector<std::string_view> known;
    std::ranges::transform(attributes, std::back_inserter(known), &AttributeRule::name);
    if (known.empty()) known.emplace_back("none");
    reject("unknown attribute '{}'; it takes {}", name, fmt::join(known, ", "));
  }
  Attributes filled;
  for (const AttributeRule& rule : attributes) {
    if (given.contains(rule.name)) {
      filled.emplace(rule.name, normal_form(rule, given));
    } else if (rule.usual) {
      filled.emplace(rule.name, *rule.usual);
    } else if (rule.is_required) {
      reject("the attribute {} is missing", rule.name);
    }
  }
  return filled;
}

}  // namespace kingpost
