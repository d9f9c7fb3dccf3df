#include "ops/arguments.h"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <utility>

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"

namespace kingpost {
namespace {

const Attribute* find_attribute(const Attributes& attributes, std::string_view name) {
  const auto found = attributes.find(name);
  return found == attributes.end() ? nullptr : &found->second;
}

const char* attribute_kind(const Attribute& attribute) {
  constexpr std::array kinds{"a boolean", "an integer", "a real number", "a string",
                             "a list of integers"};
  return kinds.at(attribute.index());
}

template <class T>
std::optional<T> attribute_as(const Attributes& attributes, std::string_view name) {
  const Attribute* attribute = find_attribute(attributes, name);
  if (attribute == nullptr) return std::nullopt;
  if (const T* value = std::get_if<T>(attribute)) return *value;
  reject("{} must be {}, not {}", name, attribute_kind(T{}), attribute_kind(*attribute));
}

}  // namespace

std::optional<bool> bool_attribute(const Attributes& attributes, std::string_view name) {
  const auto* number = std::get_if<int64_t>(find_attribute(attributes, name));
  if (number == nullptr) return attribute_as<bool>(attributes, name);
  if (*number != 0 && *number != 1) reject("{} must be true, false, 0 or 1, not {}", name, *number);
  return *number == 1;
}

std::optional<int64_t> int_attribute(const Attributes& attributes, std::string_view name) {
  return attribute_as<int64_t>(attributes, name);
}

std::optional<double> real_attribute(const Attributes& attributes, std::string_view name) {
  const auto* whole = std::get_if<int64_t>(find_attribute(attributes, name));
  if (whole != nullptr) return static_cast<double>(*whole);
  const std::optional<double> value = attribute_as<double>(attributes, name);
  if (value && !std::isfinite(*value)) reject("{} must be finite, not {}", name, *value);
  return value;
}

std::optional<std::string> text_attribute(const Attributes& attributes, std::string_view name) {
  return attribute_as<std::string>(attributes, name);
}

std::optional<std::vector<int64_t>> list_attribute(const Attributes& attributes,
                                                   std::string_view name) {
  return attribute_as<std::vector<int64_t>>(attributes, name);
}

std::vector<int64_t> integers_attribute(const Attributes& attributes, std::string_view name) {
  if (const auto* one = std::get_if<int64_t>(find_attribute(attributes, name))) return {*one};
  return list_attribute(attributes, name).value_or(std::vector<int64_t>{});
}

std::optional<Number> number_attribute(const Attributes& attributes, std::string_view name) {
  const Attribute* attribute = find_attribute(attributes, name);
  if (const auto* whole = std::get_if<int64_t>(attribute)) return *whole;
  if (const auto* truth = std::get_if<bool>(attribute)) return int64_t{*truth ? 1 : 0};
  if (const auto* word = std::get_if<std::string>(attribute)) {
    if (*word == "inf" || *word == "-inf" || *word == "nan") return std::stod(*word);
  }
  const std::optional<double> real = attribute_as<double>(attributes, name);
  return real ? std::optional<Number>(*real) : std::nullopt;
}

int word_attribute(const Attributes& attributes, std::string_view name,
                   std::initializer_list<std::string_view> words) {
  const std::string word = text_attribute(attributes, name).value_or("");
  const auto* found = std::ranges::find(words, word);
  if (found != words.end()) return static_cast<int>(found - words.begin());
  reject("{} must be {} or {}, not '{}'", name, fmt::join(words.begin(), words.end() - 1, ", "),
         words.end()[-1], word);
}

std::optional<DType> any_dtype_attribute(const Attributes& attributes) {
  const std::optional<std::string> name = text_attribute(attributes, "dtype");
  if (!name) return std::nullopt;
  const std::optional<DType> dtype = parse_dtype(*name);
  if (!dtype) reject("dtype must be f32, f16, bf16, i64, i32, i8, u8 or bool, not '{}'", *name);
  return dtype;
}

std::optional<DType> dtype_attribute(const Attributes& attributes) {
  const std::optional<std::string> name = text_attribute(attributes, "dtype");
  if (!name) return std::nullopt;
  const std::optional<DType> dtype = parse_dtype(*name);
  if (!dtype || !is_float(*dtype)) reject("dtype must be f32, f16 or bf16, not '{}'", *name);
  return dtype;
}

int checked_axis(int64_t axis, const Dims& shape) {
  if (axis < -shape.rank() || axis >= shape.rank()) {
    reject("axis {} is out of range for {} dimensions", axis, shape.rank());
  }
  return static_cast<int>(axis < 0 ? axis + shape.rank() : axis);
}

Dims named_axes(const std::vector<int64_t>& axes, const Dims& shape) {
  Dims named;
  for (int axis = 0; axis < shape.rank(); ++axis) named.push_back(axes.empty() ? 1 : 0);
  for (const int64_t given : axes) {
    const int axis = checked_axis(given, shape);
    if (std::exchange(named[axis], 1) != 0) reject("axis {} is named twice", axis);
  }
  return named;
}

void require_shape(std::string_view name, const Dims& shape, const Dims& wanted) {
  if (shape != wanted) reject("{} must have shape {}", name, to_string(wanted));
}

bool broadcasts_to(const Dims& shape, const Dims& target) {
  return broadcast_shapes(shape, target) == target;
}

}  // namespace kingpost
