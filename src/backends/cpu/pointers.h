// How the routines are pointed at memory.
#pragma once

#include <cstdint>

#include "base/dtype.h"
#include "base/sizes.h"

namespace kingpost::cpu {

/// Consecutive elements of a floating type, to be read as f32.
struct In {
  const void* data = nullptr;
  DType dtype = DType::f32;

  explicit operator bool() const { return data != nullptr; }
  In operator+(int64_t elements) const {
    return {static_cast<const char*>(data) + elements * element_size(dtype), dtype};
  }
};

/// Consecutive elements of a floating type, to be written from f32.
struct Out {
  void* data = nullptr;
  DType dtype = DType::f32;
  /// Whether to write past the caches where the routine can. `finish_streaming` must follow.
  bool stream = false;

  explicit operator bool() const { return data != nullptr; }
  Out operator+(int64_t elements) const {
    return {static_cast<char*>(data) + elements * element_size(dtype), dtype, stream};
  }
  In in() const { return {data, dtype}; }

  /// The same, for runs of this many elements that are written one at a time. A cache line that is
  /// only partly streamed takes many times as long, so short runs stream only if they are whole
  /// lines.
  Out in_runs_of(int64_t elements) const {
    const auto bytes = static_cast<std::uintptr_t>(elements * element_size(dtype));
    const bool are_lines = (reinterpret_cast<std::uintptr_t>(data) | bytes) % 64 == 0;
    return {data, dtype, stream && (are_lines || bytes >= 8192)};
  }
};

/// Rows of elements of any type. The element in row r and column c is r * pitch + c * step from
/// `data`. It has no defaults, so that an array of them costs nothing to make. Pass one that was
/// just made by reference: copying it would wait for its fields to reach the cache.
struct Grid {
  void* data;
  int64_t pitch;
  int64_t step;
  DType dtype;
  /// As `Out::stream`.
  bool stream;

  void* at(int64_t row, int64_t column) const {
    return static_cast<char*>(data) + (row * pitch + column * step) * element_size(dtype);
  }
  /// Whether rows of this length follow one another evenly, and so can be taken as one.
  bool is_flat(int64_t columns) const { return pitch == columns * step; }
};

/// Rows of bytes, `pitch` apart.
struct Region {
  const void* data = nullptr;
  int64_t rows = 0;
  int64_t bytes = 0;
  int64_t pitch = 0;
};

/// Brings a region into the L2 cache under the arithmetic: a little in each turn of a loop, so that
/// the loop never waits for a free line buffer. Its addresses need not be valid.
class Prefetcher {
 public:
  Prefetcher() = default;
  /// Spreads the region over `turns`, at two cache lines a turn at the most.
  Prefetcher(const Region& region, int64_t turns);

  __attribute__((always_inline)) void turn() {
    const char* const second = next_ + step_;
    __builtin_prefetch(next_, 0, 2);
    __builtin_prefetch(second, 0, 2);
    next_ = second + step_;
    if (next_ > row_end_) [[unlikely]] {
      row_end_ += pitch_;
      next_ = row_end_ - bytes_;
    }
  }

 private:
  /// Prefetching null would walk the page tables each time.
  const char* next_ = "";
  const char* row_end_ = next_;
  int64_t bytes_ = 0;
  int64_t pitch_ = 0;
  int64_t step_ = 0;
};

}  // namespace kingpost::cpu
