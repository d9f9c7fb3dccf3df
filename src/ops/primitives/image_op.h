// What convolutions, pooling and resizing share: they work on tensors of [batch, channels, ...].
#pragma once

#include <array>

#include "ops/op.h"

namespace kingpost {

/// One spatial axis. Tap t joins position p of one tensor to position
/// p * stride + t * dilation - pad_begin of the other: an output to an input or, in a transposed
/// convolution, an input to an output. A tap that lands outside takes no part.
struct ConvAxis {
  int64_t in = 1;
  int64_t out = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;

  int64_t extent() const { return (taps - 1) * dilation + 1; }
  /// Of the window at `position`, the taps that land within `targets`.
  Range taps_within(int64_t position, Range targets) const;
};

/// In a transposed convolution, the inputs whose product with this tap lands inside the output.
Range landing_inputs(const ConvAxis& axis, int64_t tap);

struct ConvGeometry {
  int64_t batch = 0;
  int64_t groups = 1;
  int64_t in_channels = 0;   ///< In each group.
  int64_t out_channels = 0;  ///< In each group.
  /// Depth, height and width. With fewer dimensions, the first axes have size 1.
  std::array<ConvAxis, 3> axes{};
  bool transposed = false;

  int64_t volume(int64_t ConvAxis::*size) const {
    return axes[0].*size * (axes[1].*size) * (axes[2].*size);
  }
  bool is_depthwise() const { return in_channels == 1 && out_channels == 1; }
};

class ImageOp : public Op {
 public:
  const ConvGeometry& geometry() const { return geometry_; }

  /// Whatever is worked out from the sizes, such as `auto_pad`, is resolved.
  Attributes attributes() const override { return attributes_; }

 protected:
  ImageOp(std::string_view name, InputTypes inputs);

  int spatial_rank() const { return input(0).shape.rank() - 2; }
  /// Spatial axis `index` of x.
  ConvAxis& axis(int index) { return geometry_.axes.at(3 - spatial_rank() + index); }

  /// Sets the axes and their attributes for windows that slide over x, by ONNX's rules. Returns the
  /// padding after each axis.
  std::vector<int64_t> slide_windows(const Attributes& given, const Dims& kernel, bool ceil_mode);
  /// Once the geometry is complete.
  void add_image_output();

  ConvGeometry geometry_;
  Attributes attributes_;
};

/// A list of `length` numbers that are at least `least`, which is also the default.
std::vector<int64_t> axis_list(const Attributes& attributes, std::string_view name, int length,
                               int64_t least);
/// NOTSET, VALID, SAME_UPPER or SAME_LOWER.
std::string auto_pad_of(const Attributes& attributes);

}  // namespace kingpost
