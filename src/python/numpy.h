// NumPy's arrays, through the buffer protocol, so that one build serves every version of NumPy.
#pragma once

#include "kingpost/session.h"
#include "python/array.h"

namespace kingpost::python {

bool is_numpy_array(nb::handle object);
Array borrow_numpy(nb::handle array, Argument argument);
/// For anything else that has the buffer protocol, such as a memoryview or a NumPy scalar.
Array borrow_buffer(nb::handle object, Argument argument);
Array new_numpy_array(const TensorType& type, Argument argument);
/// An array over the tensor's own memory.
nb::object to_numpy(const Tensor& tensor, Argument argument);

}  // namespace kingpost::python
