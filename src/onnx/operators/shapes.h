// What the translators share. A model may give any rank, so each axis here is checked.
#pragma once

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "onnx/translator.h"
#include "ops/decomposition.h"

namespace kingpost::onnx {

inline Dims shape_of(const Value& x) { return x.type().shape; }
inline DType dtype_of(const Value& x) { return x.type().dtype; }
inline int rank_of(const Value& x) { return shape_of(x).rank(); }
inline int64_t size_of(const Value& x, int64_t axis) {
  return shape_of(x)[checked_axis(axis, shape_of(x))];
}

void require_rank(const Value& x, int least, int most = Dims::max_rank);
/// Returns it.
int64_t require_positive(std::string_view name, int64_t value);
/// The elements of a table that a translator is about to fill. Throws if they are too many.
int64_t table_size(const Dims& shape);

Dims joined(Dims first, const Dims& rest);
/// The axes from `first` on.
Dims from_axis(const Dims& shape, int first);
/// 0, 1, ..., from `first` up to `end`.
Integers axes_between(int first, int end);

/// With the axis `from` at the place `to`.
Value moved(const Value& x, int from, int to);
/// The slice at one place, without that axis.
Value at_place(const Value& x, int axis, int64_t place);
/// So many elements more before and after one axis.
Value padded(const Value& x, int axis, int64_t before, int64_t after, const Scalar& value = 0);
inline Value widened(const Value& x) { return as_type(x, DType::f32); }

}  // namespace kingpost::onnx
