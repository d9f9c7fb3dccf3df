// The named values that size a graph. They are Attributes, and the empty list stands for "unset":
// it adds no axis to a shape, and leaves an attribute at its default.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/sizes.h"
#include "kingpost/graph.h"

namespace kingpost {

inline Attribute unset() { return std::vector<int64_t>(); }
bool is_unset(const Attribute& value);

// These throw `invalid_argument` if the value is of another kind.
double to_number(const Attribute& value);
int64_t to_integer(const Attribute& value);
/// A single whole number gives a list of one.
std::vector<int64_t> to_list(const Attribute& value);
std::string to_word(const Attribute& value);
/// `value` as the kind that `model` is.
Attribute to_kind_of(const Attribute& model, const Attribute& value);

/// Makes a real that is a whole number an integer, and leaves anything else as it is.
Attribute narrowed(const Attribute& value);

/// Reads "true", "12", "1e-5" or "32x32" as what it looks like, and anything else as a word.
Attribute parse_value(std::string_view text);
/// The inverse of `parse_value`.
std::string format_value(const Attribute& value);

/// Throws `unsupported` for a real type that kingpost lacks, and `invalid_argument` for a name
/// that is no type.
DType dtype_named(std::string_view name);
/// Checks the rank, the signs, and that the size in bytes fits in 64 bits.
TensorType checked_tensor_type(DType dtype, std::span<const int64_t> shape);

}  // namespace kingpost
