#pragma once

#include "backends/cpu/images/image.h"

namespace kingpost::cpu {

/// The cache lines that a thread will need next, which its tiles fetch a few at a time. Without
/// that, memory would wait for the arithmetic and the arithmetic for memory.
class Lookahead {
 public:
  static int64_t words_for(const Cpu& cpu) { return 2 * (capacity_for(cpu) + 3); }

  Lookahead(const Cpu& cpu, const void** room) : lines_(room), capacity_(capacity_for(cpu)) {}

  /// A box of a tensor, unless that would crowd L2.
  void add(In tensor, const Dims& strides, const Box& box);
  /// Spreads what is left over about so many steps of tiles.
  void pace(double steps);
  /// The share of some of them.
  Windows::Lines take(int64_t steps);

 private:
  static int64_t capacity_for(const Cpu& cpu) { return cpu.caches.l2 / 3 / cache_line; }

  const void** lines_;
  int64_t capacity_;
  int64_t count_ = 0;
  int64_t position_ = 0;
  int64_t rate_ = 0;
};

}  // namespace kingpost::cpu
