#include "python/torch.h"

#include <array>

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "python/dlpack.h"

namespace kingpost::python {
namespace {

/// References that are never released. kingpost/_torch_tensors.py describes the functions.
struct Torch {
  nb::handle tensor, parameter, empty, to_capsule, obstacle, is_grad_enabled, increment_version;
  nb::handle requires_grad_attribute, is_neg_attribute;
  nb::handle storage_attribute, storage_offset_attribute, nbytes_attribute;
  const ExchangeTable* exchange = nullptr;
  std::array<nb::handle, dtype_count> dtypes{};  ///< By DType.
};

const ExchangeTable* exchange_table(nb::handle tensor_class) {
  constexpr const char* name = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(tensor_class, "__dlpack_c_exchange_api__", nb::none());
  if (!PyCapsule_IsValid(capsule.ptr(), name)) return nullptr;
  const auto* table = static_cast<ExchangeTable*>(PyCapsule_GetPointer(capsule.ptr(), name));
  return table->major == 1 && table->describe != nullptr ? table : nullptr;
}

/// Null until the program has imported PyTorch.
const Torch* loaded_torch() {
  // Guarded by the GIL. Two threads may both fill it, since importing lets go of that.
  static Torch known;
  if (known.tensor.is_valid()) return &known;
  const PyObject* imported = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
  if (imported == nullptr || imported == Py_None) return nullptr;

  const nb::module_ module = nb::module_::import_("kingpost._torch_tensors");
  const auto keep = [&](const char* name) { return nb::object(module.attr(name)).release(); };
  Torch found{.tensor = keep("Tensor"),
              .parameter = keep("Parameter"),
              .empty = keep("empty"),
              .to_capsule = keep("to_capsule"),
              .obstacle = keep("obstacle"),
              .is_grad_enabled = keep("is_grad_enabled"),
              .increment_version = keep("increment_version"),
              .requires_grad_attribute = PyUnicode_InternFromString("requires_grad"),
              .is_neg_attribute = PyUnicode_InternFromString("is_neg"),
              .storage_attribute = PyUnicode_InternFromString("untyped_storage"),
              .storage_offset_attribute = PyUnicode_InternFromString("storage_offset"),
              .nbytes_attribute = PyUnicode_InternFromString("nbytes")};
  found.exchange = exchange_table(found.tensor);
  for (std::size_t i = 0; i < found.dtypes.size(); ++i) {
    const char* name = long_name(static_cast<DType>(i));
    found.dtypes.at(i) = nb::object(module.attr("torch").attr(name)).release();
  }
  return &(known = found);
}

nb::object call(nb::handle object, nb::handle method) {
  return checked(PyObject_CallMethodNoArgs(object.ptr(), method.ptr()));
}

void refuse_obstacles(const Torch& torch, nb::handle tensor, Argument argument) {
  const nb::object obstacle = torch.obstacle(tensor);
  if (!obstacle.is_none()) argument.value_error(to_text(obstacle, argument));
}

/// Sharding and offloading shrink a storage under the tensors that still describe it.
void check_storage(const Torch& torch, nb::handle tensor, const View& view, Argument argument) {
  if (byte_size(view.type) == 0) return;
  auto elements = nb::cast<int64_t>(call(tensor, torch.storage_offset_attribute)) + 1;
  for (int axis = 0; axis < view.strides.rank(); ++axis) {
    elements += (view.type.shape[axis] - 1) * view.strides[axis];
  }
  const auto held =
      nb::cast<int64_t>(call(call(tensor, torch.storage_attribute), torch.nbytes_attribute));
  if (view.data == nullptr || held < elements * element_size(view.type.dtype)) {
    argument.value_error("has less memory than its shape needs");
  }
}

Array view_tensor(const Torch& torch, nb::handle tensor, Argument argument) {
  Array array;
  if (torch.exchange != nullptr) {
    DLTensor description{};
    if (torch.exchange->describe(tensor.ptr(), &description) != 0) throw nb::python_error();
    array = {nb::borrow(tensor), dlpack_view(description, argument)};
  } else {
    array = borrow_capsule(torch.to_capsule(tensor), argument);
  }
  array.framework = Framework::torch;
  return array;
}

}  // namespace

bool is_torch_tensor(nb::handle object) {
  const Torch* torch = loaded_torch();
  return torch != nullptr &&
         PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(torch->tensor.ptr()));
}

Array borrow_torch(nb::handle tensor, Argument argument) {
  const Torch& torch = *loaded_torch();
  if (!tensor.type().is(torch.tensor) && !tensor.type().is(torch.parameter)) {
    refuse_obstacles(torch, tensor, argument);
  }
  if (nb::getattr(tensor, torch.requires_grad_attribute).is(Py_True) &&
      torch.is_grad_enabled().is(Py_True)) {
    argument.value_error(
        "requires a gradient, which kingpost does not compute; use torch.no_grad() or detach()");
  }
  if (call(tensor, torch.is_neg_attribute).is(Py_True)) {
    Array copy = borrow_torch(tensor.attr("resolve_neg")(), argument);
    copy.writable = false;
    return copy;
  }
  try {
    Array array = view_tensor(torch, tensor, argument);
    check_storage(torch, tensor, array.view, argument);
    return array;
  } catch (const std::exception&) {
    // Looking for the cause takes too long to do on every call.
    refuse_obstacles(torch, tensor, argument);
    throw;
  }
}

Array new_torch_tensor(const TensorType& type, Argument argument) {
  const Torch& torch = *loaded_torch();
  nb::object tensor;
  try {
    tensor = torch.empty(to_tuple(type.shape), to_tuple(dense_strides(type.shape)),
                         torch.dtypes.at(static_cast<std::size_t>(type.dtype)));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_RuntimeError)) throw;
    fail(ErrorKind::resource_exceeded, "{}: cannot allocate {}, which is {}", argument.function,
         argument.name, describe(type));
  }
  return {.view = view_tensor(torch, tensor, argument).view,
          .framework = Framework::torch,
          .result = tensor};
}

void note_torch_write(nb::handle tensor) { loaded_torch()->increment_version(tensor); }

}  // namespace kingpost::python
