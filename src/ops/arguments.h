// Reading an operator's attributes. `make_op` adds the operator and its shapes to each error.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/generated.h"
#include "base/sizes.h"
#include "kingpost/graph.h"

namespace kingpost {

// Each is empty if the attribute is absent, and throws if it is of another kind.

/// 0 and 1 are accepted too.
std::optional<bool> bool_attribute(const Attributes& attributes, std::string_view name);
std::optional<int64_t> int_attribute(const Attributes& attributes, std::string_view name);
/// An integer is accepted too; infinity and NaN are not.
std::optional<double> real_attribute(const Attributes& attributes, std::string_view name);
std::optional<std::string> text_attribute(const Attributes& attributes, std::string_view name);
std::optional<std::vector<int64_t>> list_attribute(const Attributes& attributes,
                                                   std::string_view name);
/// A list, or one integer, which stands for a list of one. Empty if it is absent.
std::vector<int64_t> integers_attribute(const Attributes& attributes, std::string_view name);
/// An integer or a real. The words `inf`, `-inf` and `nan` stand for what JSON cannot hold.
std::optional<Number> number_attribute(const Attributes& attributes, std::string_view name);
/// The type that `dtype` names.
std::optional<DType> any_dtype_attribute(const Attributes& attributes);
/// The same, which must be a floating type.
std::optional<DType> dtype_attribute(const Attributes& attributes);
/// The place among `words` of the one that the attribute has.
int word_attribute(const Attributes& attributes, std::string_view name,
                   std::initializer_list<std::string_view> words);

/// Resolves an axis that may count from the end.
int checked_axis(int64_t axis, const Dims& shape);

/// For each axis, 1 if the list names it and otherwise 0. An empty list names them all.
Dims named_axes(const std::vector<int64_t>& axes, const Dims& shape);

/// Throws unless the input called `name` has this shape.
void require_shape(std::string_view name, const Dims& shape, const Dims& wanted);

/// Whether `shape` broadcasts to `target` without enlarging it.
bool broadcasts_to(const Dims& shape, const Dims& target);

inline std::vector<int64_t> to_list(const Dims& dims) { return {dims.begin(), dims.end()}; }

}  // namespace kingpost
