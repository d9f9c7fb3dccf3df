#pragma once

#include "backends/cpu/cpu.h"

namespace kingpost::cpu {

/// Reads an operand as if it were dense and of a given shape, to which it broadcasts.
class Reader {
 public:
  Reader() = default;
  Reader(const Task& task, int operand, const Dims& shape);

  bool is_dense() const { return shape_.rank() == 1 && strides_[0] == 1; }

  /// The elements [first, first + count): where they lie if they are consecutive, and otherwise
  /// gathered into `buffer`.
  In read(const Launch& launch, int64_t first, int64_t count, float* buffer) const {
    return is_dense() ? slot_.in(launch) + first : gather(slot_.in(launch), first, count, buffer);
  }

 private:
  In gather(In data, int64_t first, int64_t count, float* buffer) const;

  Slot slot_;
  Dims shape_;
  Dims strides_;
};

}  // namespace kingpost::cpu
