#include "python/array.h"

#include "base/error.h"
#include "python/dlpack.h"
#include "python/numpy.h"
#include "python/torch.h"

namespace kingpost::python {

Array borrow(nb::handle object, Argument argument) {
  try {
    if (is_numpy_array(object)) return borrow_numpy(object, argument);
    if (is_torch_tensor(object)) return borrow_torch(object, argument);
    if (nb::hasattr(object, "__dlpack__")) return borrow_dlpack(object, argument);
    if (PyObject_CheckBuffer(object.ptr())) return borrow_buffer(object, argument);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception) || error.matches(PyExc_MemoryError)) throw;
    // PyTorch follows its message with a C++ stack trace.
    const std::string cause = nb::str(error.value()).c_str();
    argument.type_error(fmt::format("cannot be read: {}", cause.substr(0, cause.find('\n'))));
  }
  argument.type_error(
      fmt::format("must be a NumPy array or a PyTorch tensor, not {}", describe_class(object)));
}

Array new_array(Framework framework, const TensorType& type, Argument argument) {
  return framework == Framework::torch ? new_torch_tensor(type, argument)
                                       : new_numpy_array(type, argument);
}

void check_rank(int rank, Argument argument) {
  if (rank > Dims::max_rank) {
    argument.value_error(fmt::format("has {} dimensions; the most is {}", rank, Dims::max_rank));
  }
}

void refuse_dtype(std::string_view name, Argument argument) {
  argument.type_error(fmt::format("has the type {}, and must be {}", name, array_type_names));
}

}  // namespace kingpost::python
