#include "onnx/element_types.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace kingpost::onnx {
namespace {

struct ElementType {
  std::string_view name;
  std::optional<DType> dtype{};
};

/// In the order of their numbers.
constexpr auto element_types = std::to_array<ElementType>({
    {"undefined"},
    {"float", DType::f32},
    {"uint8", DType::u8},
    {"int8", DType::i8},
    {"uint16"},
    {"int16"},
    {"int32", DType::i32},
    {"int64", DType::i64},
    {"string"},
    {"bool", DType::boolean},
    {"float16", DType::f16},
    {"double"},
    {"uint32"},
    {"uint64"},
    {"complex64"},
    {"complex128"},
    {"bfloat16", DType::bf16},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4"},
    {"int4"},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2"},
    {"int2"},
});

bool is_listed(int64_t number) { return number >= 0 && number < std::ssize(element_types); }

}  // namespace

std::optional<DType> find_element_type(int64_t number) {
  return is_listed(number) ? element_types.at(number).dtype : std::nullopt;
}

DType element_type(int64_t number) {
  if (const std::optional<DType> dtype = find_element_type(number)) return *dtype;
  fail(ErrorKind::unsupported, "kingpost has no type {}", element_type_name(number));
}

std::string element_type_name(int64_t number) {
  return is_listed(number) ? std::string(element_types.at(number).name) : std::to_string(number);
}

std::string element_type_name(DType dtype) {
  return std::string(
      std::ranges::find(element_types, std::optional(dtype), &ElementType::dtype)->name);
}

}  // namespace kingpost::onnx
