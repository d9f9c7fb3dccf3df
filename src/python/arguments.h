// Python values as the library's attributes, shapes and types. Every error names its argument.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <string>
#include <string_view>

#include "kingpost/ops/apply.h"
#include "kingpost/program.h"

namespace kingpost::python {

namespace nb = nanobind;

/// One argument of a call, for messages.
struct Argument {
  std::string_view function;
  std::string_view name;

  /// These raise "function: name problem".
  [[noreturn]] void type_error(std::string_view problem) const;
  [[noreturn]] void value_error(std::string_view problem) const;
};

/// Takes a new reference from Python's C API, or raises the error that it set.
nb::object checked(PyObject* result);

/// The view lives as long as the Python string.
std::string_view to_text(nb::handle value, Argument argument);
/// Takes a name, or a type of NumPy or PyTorch.
DType to_dtype(nb::handle value, Argument argument);
Math to_math(nb::handle value, Argument argument);
Weights to_weights(nb::handle value, Argument argument);
Dims to_shape(nb::handle value, Argument argument);
Attribute to_attribute(nb::handle value, Argument argument);
/// Empty unless it is a Python bool, int or float. An int beyond 64 bits is refused.
std::optional<Scalar> to_scalar(nb::handle value);
/// An attribute that is None is left to its default.
Attributes to_attributes(const nb::dict& values, std::string_view function);

inline constexpr std::size_t dtype_count = 8;
inline constexpr std::string_view array_type_names =
    "float32, float16, bfloat16, int64, int32, int8, uint8 or bool";

/// NumPy's name: "float32", "bfloat16".
const char* long_name(DType dtype);
nb::object to_tuple(const Dims& dims);
/// "float32 [2,3]".
std::string describe(const TensorType& type);
std::string describe_class(nb::handle value);

}  // namespace kingpost::python
