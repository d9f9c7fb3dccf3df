#include "python/numpy.h"

#include <nanobind/ndarray.h>

#include <array>

#include "base/dtype.h"
#include "base/memory.h"
#include "base/shape.h"

namespace kingpost::python {
namespace {

/// NumPy aligns to 16 bytes, so that wide stores straddle cache lines. From this size on, that
/// costs more than aligning the result does.
constexpr int64_t aligned_from_bytes = 32 << 10;

/// References that are never released, since a daemon thread may outlive the interpreter.
struct Numpy {
  nb::handle ndarray, generic, empty, asarray, dtype_class, dtype_attribute;
  std::array<nb::handle, dtype_count>
      dtypes;  ///< By DType. That of bfloat16 is found when first needed.

  nb::handle& dtype(DType type) { return dtypes.at(static_cast<std::size_t>(type)); }
};

Numpy& numpy() {
  // Guarded by the GIL. Two threads may both fill it, since importing lets go of that.
  static Numpy known;
  if (known.ndarray.is_valid()) return known;
  const nb::module_ module = nb::module_::import_("numpy");
  const auto keep = [&](const char* name) { return nb::object(module.attr(name)).release(); };
  Numpy found{keep("ndarray"),
              keep("generic"),
              keep("empty"),
              keep("asarray"),
              keep("dtype"),
              PyUnicode_InternFromString("dtype"),
              {}};
  for (std::size_t i = 0; i < dtype_count; ++i) {
    const auto type = static_cast<DType>(i);
    if (type != DType::bf16) found.dtype(type) = found.dtype_class(long_name(type)).release();
  }
  return known = found;
}

DType numpy_dtype(nb::handle array, Argument argument) {
  Numpy& np = numpy();
  const nb::object dtype = nb::getattr(array, np.dtype_attribute);
  for (std::size_t i = 0; i < np.dtypes.size(); ++i) {
    if (dtype.is(np.dtypes.at(i))) return static_cast<DType>(i);
  }
  const nb::str name(nb::handle{dtype});
  const std::optional<DType> type = parse_dtype(name.c_str());
  if (!type || !nb::cast<bool>(dtype.attr("isnative"))) refuse_dtype(name.c_str(), argument);
  if (!np.dtype(*type).is_valid()) np.dtype(*type) = dtype.inc_ref();
  return *type;
}

nb::handle dtype_object(DType type, Argument argument) {
  Numpy& np = numpy();
  if (np.dtype(type).is_valid()) return np.dtype(type);
  try {
    const nb::object scalar = nb::module_::import_("ml_dtypes").attr(long_name(type));
    return np.dtype(type) = np.dtype_class(scalar).release();
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_ImportError)) throw;
    argument.type_error("is bfloat16, for which NumPy needs the package ml_dtypes");
  }
}

/// No format is asked for, because bfloat16 has none. A NumPy array's memory stays where it is
/// while the array is referred to, so the buffer need not be held.
class NumpyBuffer : public Py_buffer {
 public:
  explicit NumpyBuffer(nb::handle array) : Py_buffer{} {
    if (PyObject_GetBuffer(array.ptr(), this, PyBUF_STRIDES) != 0) throw nb::python_error();
  }
  NumpyBuffer(const NumpyBuffer&) = delete;
  NumpyBuffer& operator=(const NumpyBuffer&) = delete;
  ~NumpyBuffer() { PyBuffer_Release(this); }
};

}  // namespace

bool is_numpy_array(nb::handle object) {
  return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(numpy().ndarray.ptr()));
}

Array borrow_numpy(nb::handle array, Argument argument) {
  if (!array.type().is(numpy().ndarray)) {
    if (nb::hasattr(array, "filled")) argument.type_error("is masked; pass its filled() instead");
    // A subclass may misreport its type.
    return borrow_numpy(numpy().asarray(array), argument);
  }
  const DType dtype = numpy_dtype(array, argument);
  const int64_t size = element_size(dtype);
  const NumpyBuffer buffer(array);
  check_rank(buffer.ndim, argument);
  Array result{nb::borrow(array), {buffer.buf, {dtype}}, buffer.readonly == 0};
  for (int axis = 0; axis < buffer.ndim; ++axis) {
    if (buffer.shape[axis] > 1 &&
        buffer.strides[axis] % size != 0) {  // A field of a packed record.
      result = borrow_numpy(array.attr("copy")(), argument);
      result.writable = false;
      break;
    }
    result.view.type.shape.push_back(buffer.shape[axis]);
    result.view.strides.push_back(buffer.strides[axis] / size);
  }
  return result;
}

Array borrow_buffer(nb::handle object, Argument argument) {
  if (!nb::isinstance(object, numpy().generic)) {
    return borrow_numpy(numpy().asarray(checked(PyMemoryView_FromObject(object.ptr()))), argument);
  }
  Array scalar = borrow_numpy(numpy().asarray(object), argument);
  scalar.writable = false;
  return scalar;
}

Array new_numpy_array(const TensorType& type, Argument argument) {
  Numpy& np = numpy();
  const nb::handle dtype = dtype_object(type.dtype, argument);
  const int64_t bytes = byte_size(type);
  if (bytes < aligned_from_bytes) {
    const nb::object array = np.empty(to_tuple(type.shape), dtype);
    return {.view = {NumpyBuffer(array).buf, type}, .result = array};
  }
  const nb::object block = np.empty(checked_add(bytes, cache_line), np.dtype(DType::u8));
  char* start = static_cast<char*>(NumpyBuffer(block).buf);
  const auto offset = -reinterpret_cast<std::uintptr_t>(start) % cache_line;
  return {.view = {start + offset, type},
          .result = np.ndarray(to_tuple(type.shape), dtype, block, offset)};
}

nb::object to_numpy(const Tensor& tensor, Argument argument) {
  const nb::capsule owner(new Tensor(tensor),
                          [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  const nb::ndarray<nb::numpy, std::uint8_t> bytes(
      tensor.data.get(), {static_cast<std::size_t>(byte_size(tensor.type))}, owner);
  return numpy().ndarray(to_tuple(tensor.type.shape), dtype_object(tensor.type.dtype, argument),
                         nb::cast(bytes));
}

}  // namespace kingpost::python
