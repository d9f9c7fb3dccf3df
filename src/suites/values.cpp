#include "suites/values.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "suites/text.h"
#include "suites/workload.h"

namespace kingpost {
namespace {

/// Above this a double no longer holds every whole number.
constexpr double largest_exact_integer = 0x1p53;

[[noreturn]] void refuse_kind(std::string_view wanted, const Attribute& value) {
  reject("expected {}, not {}", wanted, is_unset(value) ? "null" : excerpt(format_value(value)));
}

template <class Number>
std::optional<Number> parse_whole_text(std::string_view text) {
  Number number{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  if (error != std::errc() || stop != end) return std::nullopt;
  return number;
}

bool to_flag(const Attribute& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return *flag;
  const auto* integer = std::get_if<int64_t>(&value);
  if (!integer || (*integer != 0 && *integer != 1)) refuse_kind("true or false", value);
  return *integer == 1;
}

}  // namespace

bool is_unset(const Attribute& value) { return value == unset(); }

double to_number(const Attribute& value) {
  if (const auto* real = std::get_if<double>(&value)) return *real;
  if (const auto* integer = std::get_if<int64_t>(&value)) return static_cast<double>(*integer);
  refuse_kind("a number", value);
}

int64_t to_integer(const Attribute& value) {
  const Attribute narrow = narrowed(value);
  if (const auto* integer = std::get_if<int64_t>(&narrow)) return *integer;
  const auto* real = std::get_if<double>(&value);
  if (real && std::abs(*real) > largest_exact_integer) {
    reject("{} overflows the range of a size", *real);
  }
  refuse_kind("a whole number", value);
}

std::vector<int64_t> to_list(const Attribute& value) {
  if (const auto* list = std::get_if<std::vector<int64_t>>(&value)) return *list;
  return {to_integer(value)};
}

std::string to_word(const Attribute& value) {
  if (const auto* word = std::get_if<std::string>(&value)) return *word;
  refuse_kind("a word", value);
}

Attribute to_kind_of(const Attribute& model, const Attribute& value) {
  if (std::holds_alternative<bool>(model)) return to_flag(value);
  if (std::holds_alternative<int64_t>(model)) return to_integer(value);
  if (std::holds_alternative<double>(model)) return to_number(value);
  if (std::holds_alternative<std::string>(model)) return to_word(value);
  return to_list(value);
}

Attribute narrowed(const Attribute& value) {
  const auto* real = std::get_if<double>(&value);
  if (real && std::trunc(*real) == *real && std::abs(*real) <= largest_exact_integer) {
    return static_cast<int64_t>(*real);
  }
  return value;
}

Attribute parse_value(std::string_view text) {
  if (text == "true" || text == "True") return true;
  if (text == "false" || text == "False") return false;
  if (const auto integer = parse_whole_text<int64_t>(text)) return *integer;
  if (const auto real = parse_whole_text<double>(text); real && std::isfinite(*real)) return *real;
  std::vector<int64_t> list;
  for (const std::string_view part : split(text, "x")) {
    const auto integer = parse_whole_text<int64_t>(part);
    if (!integer) return std::string(text);
    list.push_back(*integer);
  }
  return list;
}

std::string format_value(const Attribute& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "true" : "false";
  if (const auto* integer = std::get_if<int64_t>(&value)) return std::to_string(*integer);
  if (const auto* real = std::get_if<double>(&value)) return fmt::format("{}", *real);
  if (const auto* word = std::get_if<std::string>(&value)) return *word;
  std::vector<std::string> parts;
  for (const int64_t size : to_list(value)) parts.push_back(std::to_string(size));
  return join(parts, "x");
}

DType dtype_named(std::string_view name) {
  if (const std::optional<DType> dtype = parse_dtype(name)) return *dtype;
  if (name == mxfp4_type_name) {
    fail(ErrorKind::unsupported, "only matmul_mxfp4, linear_mxfp4 and dequantize_mxfp4 read MXFP4");
  }
  constexpr auto lacking = std::to_array<std::string_view>(
      {"float64", "f64", "int4", "int16", "uint4", "uint16", "uint32", "uint64"});
  if (std::ranges::count(lacking, name) > 0) {
    fail(ErrorKind::unsupported, "kingpost has no {} kernels", name);
  }
  reject(
      "unknown type {}; the types are f32 (float32), f16 (float16), bf16 (bfloat16), i64, i32, "
      "i8, u8 and bool",
      excerpt(name));
}

TensorType checked_tensor_type(DType dtype, std::span<const int64_t> shape) {
  if (shape.size() > Dims::max_rank) {
    reject("{} axes are over the limit of {}", shape.size(), Dims::max_rank);
  }
  const TensorType type{dtype, Dims(shape)};
  byte_size(type);
  return type;
}

}  // namespace kingpost
