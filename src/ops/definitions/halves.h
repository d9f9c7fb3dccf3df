#pragma once

#include "ops/decomposition.h"

namespace kingpost {

/// The two 4-bit codes in each byte of a matrix, the low one first, as f32 [rows, columns, 2].
inline Value halves_of(const Value& bytes) {
  const Value whole = as_type(bytes, DType::f32);
  const Value high = floor(whole / 16);
  return concatenate({expand_dims(whole - high * 16, 2), expand_dims(high, 2)}, 2);
}

}  // namespace kingpost
