#include "python/dlpack.h"

#include "base/error.h"

namespace kingpost::python {
namespace {

struct VersionedTensor {
  static constexpr std::uint64_t read_only = 1;
  static constexpr std::uint64_t copied = 2;

  std::uint32_t major;
  std::uint32_t minor;
  void* manager;
  void (*deleter)(VersionedTensor*);
  std::uint64_t flags;
  DLTensor tensor;
};

DType dlpack_dtype(DLDataType type, Argument argument) {
  constexpr int boolean_code = 6;
  const auto is = [&](int code, int bits) {
    return type.code == code && type.bits == bits && type.lanes == 1;
  };
  if (is(kDLFloat, 32)) return DType::f32;
  if (is(kDLFloat, 16)) return DType::f16;
  if (is(kDLBfloat, 16)) return DType::bf16;
  if (is(kDLInt, 64)) return DType::i64;
  if (is(kDLInt, 32)) return DType::i32;
  if (is(kDLInt, 8)) return DType::i8;
  if (is(kDLUInt, 8)) return DType::u8;
  if (is(boolean_code, 8)) return DType::boolean;
  const char* family = type.code == kDLInt       ? "int"
                       : type.code == kDLUInt    ? "uint"
                       : type.code == kDLComplex ? "complex"
                                                 : "float";
  refuse_dtype(fmt::format("{}{}", family, type.bits), argument);
}

}  // namespace

View dlpack_view(const DLTensor& tensor, Argument argument) {
  if (tensor.device.device_type != kDLCPU && tensor.device.device_type != kDLCUDAHost) {
    argument.value_error("is on another device, and must be on the CPU");
  }
  check_rank(tensor.ndim, argument);
  View view{static_cast<char*>(tensor.data) + tensor.byte_offset,
            {dlpack_dtype(tensor.dtype, argument)}};
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    view.type.shape.push_back(tensor.shape[axis]);
    if (tensor.strides != nullptr) view.strides.push_back(tensor.strides[axis]);
  }
  return view;
}

Array borrow_capsule(nb::object capsule, Argument argument) {
  const auto contents = [&](const char* name) {
    return PyCapsule_IsValid(capsule.ptr(), name) ? PyCapsule_GetPointer(capsule.ptr(), name)
                                                  : nullptr;
  };
  if (const auto* managed = static_cast<DLManagedTensor*>(contents("dltensor"))) {
    return {std::move(capsule), dlpack_view(managed->dl_tensor, argument)};
  }
  const auto* versioned = static_cast<VersionedTensor*>(contents("dltensor_versioned"));
  if (versioned == nullptr || versioned->major != 1) {
    argument.type_error("gave no DLPack tensor of a known version");
  }
  return {
      .owner = std::move(capsule),
      .view = dlpack_view(versioned->tensor, argument),
      .writable = (versioned->flags & (VersionedTensor::read_only | VersionedTensor::copied)) == 0};
}

Array borrow_dlpack(nb::handle object, Argument argument) {
  const nb::object capsule = [&] {
    try {
      return object.attr("__dlpack__")(nb::arg("max_version") = nb::make_tuple(1, 0));
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_TypeError)) throw;
      return object.attr("__dlpack__")();
    }
  }();
  return borrow_capsule(capsule, argument);
}

}  // namespace kingpost::python
