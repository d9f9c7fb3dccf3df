// ONNX's numbers for element types.
#pragma once

#include <optional>
#include <string>

#include "base/sizes.h"
#include "kingpost/tensor.h"

namespace kingpost::onnx {

std::optional<DType> find_element_type(int64_t number);
/// Throws `unsupported` if kingpost lacks it.
DType element_type(int64_t number);
/// As in ONNX's "tensor(float16)".
std::string element_type_name(int64_t number);
std::string element_type_name(DType dtype);

}  // namespace kingpost::onnx
