#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/cpu.h"

namespace kingpost::cpu {

/// How far apart a tensor's images, pixels and channels are.
struct Spacing {
  int64_t image = 0, pixel = 0, channel = 0;

  int64_t at(int64_t image_index, int64_t pixel_index, int64_t channel_index) const {
    return image_index * image + pixel_index * pixel + channel_index * channel;
  }
};

/// An integer product's epilogue, brought by algebra to the form of `IntegerFinishing`. That holds
/// what quantised models put there: scales and a bias, a clip, a rounding to bytes, and then the
/// same again around a residual.
class Requantization {
 public:
  /// Empty if it has no such form. `spacings` are those of the operands that it may read.
  static std::optional<Requantization> from(const Task& task,
                                            const std::vector<std::optional<Spacing>>& spacings);

  /// Without its pointers.
  const IntegerFinishing& form() const { return form_; }
  void fill_columns(const Launch& launch, Range columns, float* scales, float* shifts) const;

  Slot residual;
  Spacing residual_spacing;

 private:
  class Matcher;

  /// x = x * scale + shift, or else one of the two is an operand's element for the column.
  struct ColumnStep {
    float scale = 1, shift = 0;
    Slot operand{};
    int64_t stride = 0;
    bool multiplies = false;
  };

  IntegerFinishing form_;
  std::vector<ColumnStep> steps_;
};

}  // namespace kingpost::cpu
