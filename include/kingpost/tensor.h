#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>

namespace kingpost {

/// Element types. A `boolean` takes one byte, and anything but 0 is true.
enum class DType : std::uint8_t { f32, f16, bf16, u8, boolean, i32, i64, i8 };

/// One number for each axis: sizes, strides or an index. It is stored inline and never allocates.
class Dims {
 public:
  static constexpr int max_rank = 8;

  Dims() = default;
  Dims(std::initializer_list<std::int64_t> values) : Dims(std::span(values)) {}
  explicit Dims(std::span<const std::int64_t> values);

  int rank() const { return rank_; }
  /// A negative axis counts from the end.
  std::int64_t& operator[](int axis) { return values_[axis < 0 ? axis + rank_ : axis]; }
  std::int64_t operator[](int axis) const { return values_[axis < 0 ? axis + rank_ : axis]; }
  void push_back(std::int64_t value);

  const std::int64_t* begin() const { return values_.data(); }
  const std::int64_t* end() const { return values_.data() + rank_; }

  friend bool operator==(const Dims& a, const Dims& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  std::array<std::int64_t, max_rank> values_{};
  int rank_ = 0;
};

struct TensorType {
  DType dtype = DType::f32;
  Dims shape{};

  friend bool operator==(const TensorType&, const TensorType&) = default;
};

/// Memory that the caller owns, to be read. Strides count elements and may be zero or negative;
/// none means dense and row-major. No alignment is needed.
struct ConstView {
  const void* data = nullptr;
  TensorType type{};
  Dims strides{};
};

/// Memory that the caller owns, to be written.
struct View {
  void* data = nullptr;
  TensorType type{};
  Dims strides{};

  operator ConstView() const { return {data, type, strides}; }
};

}  // namespace kingpost
