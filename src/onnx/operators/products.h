#pragma once

#include "kingpost/graph.h"

namespace kingpost::onnx {

/// `matmul`, or for integers a plain sum of products in their own type.
Value product_of(const Value& a, const Value& b);

Value einsum(const std::string& equation, const std::vector<Value>& operands);

}  // namespace kingpost::onnx
