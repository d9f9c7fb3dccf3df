// Single elements of any type, for the kernels that must take them all.
#pragma once

#include "backends/cuda/device/access.cuh"
#include "ops/primitives/reduction.h"

namespace kingpost::cuda {

/// An integer, or the bits of a real. Its user knows which. Bool is a real.
struct Cell {
  int64_t whole = 0;

  static __device__ __forceinline__ Cell of(float real) { return {__float_as_uint(real)}; }
  __device__ __forceinline__ float real() const {
    return __uint_as_float(static_cast<uint32_t>(whole));
  }
};

__device__ __forceinline__ bool holds_integers(DType dtype) {
  return dtype == DType::i64 || dtype == DType::i32 || dtype == DType::u8 || dtype == DType::i8;
}

template <class T>
__device__ __forceinline__ T& element_at(const Line& line, int64_t offset) {
  return static_cast<T*>(line.data)[offset];
}

/// The offset is in elements, whatever the line's step.
__device__ __forceinline__ Cell load_cell(const Line& line, int64_t offset) {
  switch (line.dtype) {
    case DType::i64: return {element_at<int64_t>(line, offset)};
    case DType::i32: return {element_at<std::int32_t>(line, offset)};
    case DType::i8: return {(element_at<std::uint8_t>(line, offset) ^ 0x80) - 0x80};
    case DType::u8: return {element_at<std::uint8_t>(line, offset)};
    case DType::boolean: return Cell::of(element_at<std::uint8_t>(line, offset) != 0 ? 1 : 0);
    default: return Cell::of(load_element({line.data, line.dtype}, offset));
  }
}

__device__ __forceinline__ void store_cell(const Line& line, int64_t offset, Cell x) {
  switch (line.dtype) {
    case DType::i64: element_at<int64_t>(line, offset) = x.whole; break;
    case DType::i32: element_at<uint32_t>(line, offset) = static_cast<uint32_t>(x.whole); break;
    case DType::i8:
    case DType::u8:
      element_at<std::uint8_t>(line, offset) = static_cast<std::uint8_t>(x.whole);
      break;
    case DType::boolean: element_at<std::uint8_t>(line, offset) = x.real() != 0 ? 1 : 0; break;
    default: store_element({line.data, line.dtype}, offset, x.real());
  }
}

__device__ __forceinline__ float real_identity(Reduction reduction) {
  if (reduction == Reduction::max) return -infinity;
  return reduction == Reduction::min ? infinity : reduction == Reduction::prod ? 1 : 0;
}

__device__ __forceinline__ float combined(Reduction reduction, float a, float b) {
  if (reduction == Reduction::sum) return a + b;
  if (reduction == Reduction::prod) return a * b;
  return isnan(a) || (reduction == Reduction::max ? a > b : a < b) ? a : b;
}

/// A reduction of cells.
struct CellReduction {
  Reduction reduction;
  bool is_integer;

  __device__ __forceinline__ Cell identity() const {
    if (!is_integer) return Cell::of(real_identity(reduction));
    if (reduction == Reduction::max) return {INT64_MIN};
    return {reduction == Reduction::min ? INT64_MAX : reduction == Reduction::prod ? 1 : 0};
  }

  __device__ __forceinline__ Cell operator()(Cell a, Cell b) const {
    if (!is_integer) return Cell::of(combined(reduction, a.real(), b.real()));
    const auto bits = static_cast<std::uint64_t>(a.whole);  // Unsigned arithmetic wraps.
    if (reduction == Reduction::sum) return {static_cast<int64_t>(bits + b.whole)};
    if (reduction == Reduction::prod) return {static_cast<int64_t>(bits * b.whole)};
    return (reduction == Reduction::max) == (a.whole > b.whole) ? a : b;
  }
};

}  // namespace kingpost::cuda
