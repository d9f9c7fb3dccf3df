#include "backends/cpu/images/lookahead.h"

#include <utility>

namespace kingpost::cpu {

void Lookahead::add(In tensor, const Dims& strides, const Box& box) {
  Dims sizes = box.sizes();
  std::array<Dims, 1> steps{strides};
  order_by_last(sizes, steps);
  if (steps[0][-1] < 1 || steps[0][-1] > 4 || element_count(sizes) == 0) return;
  const int64_t size = element_size(tensor.dtype);
  const int64_t bytes = ((std::exchange(sizes[-1], 1) - 1) * steps[0][-1] + 1) * size;
  const int64_t rows = sizes.rank() > 1 ? std::exchange(sizes[-2], 1) : 1;
  const int64_t pitch = sizes.rank() > 1 ? steps[0][-2] * size : 0;
  const int64_t planes = element_count(sizes);
  if (count_ + planes * rows * (bytes / cache_line + 2) > capacity_) return;
  const void** next = lines_ + count_;
  for (int64_t plane = 0; plane < planes; ++plane) {
    const In start = tensor + (box.offset(strides) + offset_of(plane, sizes, steps[0]));
    for (int64_t row = 0; row < rows; ++row) {
      const char* first = static_cast<const char*>(start.data) + row * pitch;
      const char* line = first - reinterpret_cast<std::uintptr_t>(first) % cache_line;
      for (; line < first + bytes; line += cache_line) *next++ = line;
    }
  }
  count_ = next - lines_;
  std::fill_n(next, 3, static_cast<const void*>(lines_));
}

void Lookahead::pace(double steps) {
  const double left = real((count_ << Windows::Lines::unit_bits) - position_);
  rate_ = static_cast<int64_t>(std::min(left / (0.9 * steps + 1), real(Windows::Lines::most_rate)));
  // So few lines would not repay the instructions.
  if (rate_ < Windows::Lines::most_rate / 12) rate_ = 0;
}

Windows::Lines Lookahead::take(int64_t steps) {
  const int64_t left = (count_ << Windows::Lines::unit_bits) - position_;
  const int64_t rate = rate_ * steps <= left ? rate_ : left / steps;
  return {lines_, std::exchange(position_, position_ + rate * steps), rate};
}

}  // namespace kingpost::cpu
