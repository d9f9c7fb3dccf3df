#include "python/arguments.h"

#include <array>
#include <vector>

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "runtime/math_mode.h"

namespace kingpost::python {
namespace {

int64_t to_integer(nb::handle value, Argument argument) {
  const nb::object index = nb::steal(PyNumber_Index(value.ptr()));
  if (!index.is_valid()) {
    PyErr_Clear();
    argument.type_error(fmt::format("must hold integers, not {}", describe_class(value)));
  }
  int overflow = 0;
  const int64_t number = PyLong_AsLongLongAndOverflow(index.ptr(), &overflow);
  if (overflow != 0) argument.value_error("does not fit in 64 bits");
  return number;
}

bool has_length(nb::handle value) {
  if (PySequence_Size(value.ptr()) >= 0) return true;
  PyErr_Clear();
  return false;
}

std::vector<int64_t> to_integers(nb::handle values, Argument argument) {
  const nb::object items = checked(PySequence_Tuple(values.ptr()));
  std::vector<int64_t> integers(PyTuple_GET_SIZE(items.ptr()));
  for (std::size_t i = 0; i < integers.size(); ++i) {
    integers[i] = to_integer(PyTuple_GET_ITEM(items.ptr(), i), argument);
  }
  return integers;
}

}  // namespace

void Argument::type_error(std::string_view problem) const {
  throw nb::type_error(fmt::format("{}: {} {}", function, name, problem).c_str());
}

void Argument::value_error(std::string_view problem) const {
  reject("{}: {} {}", function, name, problem);
}

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

std::string_view to_text(nb::handle value, Argument argument) {
  if (!PyUnicode_Check(value.ptr())) {
    argument.type_error(fmt::format("must be a str, not {}", describe_class(value)));
  }
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(value.ptr(), &size);
  if (text == nullptr) throw nb::python_error();
  return {text, static_cast<std::size_t>(size)};
}

DType to_dtype(nb::handle value, Argument argument) {
  const nb::object text = PyType_Check(value.ptr()) ? nb::object(value.attr("__name__"))
                                                    : checked(PyObject_Str(value.ptr()));
  std::string_view name = to_text(text, argument);
  if (name.starts_with("torch.")) name.remove_prefix(name.find('.') + 1);
  const std::optional<DType> dtype = parse_dtype(name);
  if (!dtype) {
    argument.type_error(fmt::format("must be {}, not {}", array_type_names, name));
  }
  return *dtype;
}

Weights to_weights(nb::handle value, Argument argument) {
  const std::string_view name = to_text(value, argument);
  if (name == "int8") return Weights::int8;
  if (name != "stored") {
    argument.value_error(fmt::format("must be 'stored' or 'int8', not '{}'", name));
  }
  return Weights::stored;
}

Math to_math(nb::handle value, Argument argument) {
  const std::string_view name = to_text(value, argument);
  const std::optional<Math> math = parse_math(name);
  if (!math) argument.value_error(fmt::format("must be 'exact' or 'fast', not '{}'", name));
  return *math;
}

Dims to_shape(nb::handle value, Argument argument) {
  if (!has_length(value)) {
    argument.type_error(fmt::format("must be a sequence of sizes, not {}", describe_class(value)));
  }
  const std::vector<int64_t> sizes = to_integers(value, argument);
  if (sizes.size() > Dims::max_rank) {
    argument.value_error(
        fmt::format("has {} dimensions; the most is {}", sizes.size(), Dims::max_rank));
  }
  return Dims(sizes);
}

Attribute to_attribute(nb::handle value, Argument argument) {
  PyObject* object = value.ptr();
  if (argument.name == "dtype") return std::string(dtype_name(to_dtype(value, argument)));
  if (PyBool_Check(object)) return object == Py_True;
  if (PyLong_Check(object)) return to_integer(value, argument);
  if (PyFloat_Check(object)) return PyFloat_AS_DOUBLE(object);
  if (PyUnicode_Check(object)) return std::string(to_text(value, argument));
  if (has_length(value)) return to_integers(value, argument);
  if (!PyType_Check(object) && nb::hasattr(value, "item")) {  // A scalar of NumPy or PyTorch.
    const nb::object item = value.attr("item")();
    if (PyLong_Check(item.ptr()) || PyFloat_Check(item.ptr())) return to_attribute(item, argument);
  }
  argument.type_error(fmt::format("cannot be of type {}", describe_class(value)));
}

std::optional<Scalar> to_scalar(nb::handle value) {
  PyObject* object = value.ptr();
  if (PyBool_Check(object)) return Scalar(object == Py_True);
  if (PyFloat_Check(object)) return Scalar(PyFloat_AS_DOUBLE(object));
  if (!PyLong_Check(object)) return std::nullopt;
  int overflow = 0;
  const int64_t whole = PyLong_AsLongLongAndOverflow(object, &overflow);
  if (overflow != 0) reject("an integer does not fit in 64 bits; wrap it, or write it as a float");
  return Scalar(whole);
}

Attributes to_attributes(const nb::dict& values, std::string_view function) {
  Attributes attributes;
  for (const auto [key, value] : values) {
    const std::string_view name = to_text(key, {function, "an attribute's name"});
    if (!value.is_none()) attributes.emplace(name, to_attribute(value, {function, name}));
  }
  return attributes;
}

const char* long_name(DType dtype) {
  constexpr std::array<const char*, dtype_count> names{"float32", "float16", "bfloat16", "uint8",
                                                       "bool",    "int32",   "int64",    "int8"};
  return names.at(static_cast<std::size_t>(dtype));
}

nb::object to_tuple(const Dims& dims) {
  nb::object tuple = checked(PyTuple_New(dims.rank()));
  for (int axis = 0; axis < dims.rank(); ++axis) {
    PyTuple_SET_ITEM(tuple.ptr(), axis, checked(PyLong_FromLongLong(dims[axis])).release().ptr());
  }
  return tuple;
}

std::string describe(const TensorType& type) {
  return fmt::format("{} {}", long_name(type.dtype), to_string(type.shape));
}

std::string describe_class(nb::handle value) { return Py_TYPE(value.ptr())->tp_name; }

}  // namespace kingpost::python
