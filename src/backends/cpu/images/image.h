// Tensors of [batch, channels, depth, height, width] at any strides, and boxes of them.
#pragma once

#include "backends/cpu/box.h"
#include "backends/cpu/cpu.h"
#include "ops/primitives/image_op.h"

namespace kingpost::cpu {

inline constexpr int batch_axis = 0;
inline constexpr int channel_axis = 1;
/// The first of three.
inline constexpr int spatial_axis = 2;
inline constexpr std::array pixel_axes{0, 2, 3, 4};

Dims input_shape(const ConvGeometry& g);
Dims output_shape(const ConvGeometry& g);
inline Box whole_box(const Dims& shape) { return {{0, 0, 0, 0, 0}, shape}; }
inline int64_t pixels_in(const Dims& sizes) { return sizes[0] * sizes[2] * sizes[3] * sizes[4]; }

/// The strides of a tensor that has the elements of `image`, under that shape. Empty if none can
/// say it. An axis of one element has the stride 0.
std::optional<Dims> strides_as(const Dims& image, const Dims& shape, const Dims& strides);
/// Those of pixels that follow each other, `pitch` apart, with their channels side by side.
Dims channels_last(const Dims& sizes, int64_t pitch);
/// The pitch, if the strides are such. It is 0 if all pixels are the same.
std::optional<int64_t> pixel_pitch(const Dims& sizes, const Dims& strides);

/// The inputs that a box of outputs depends on.
Box inputs_of(const ConvGeometry& g, const Box& outputs);
/// The most of them for any box of these sizes.
Dims most_inputs_of(const ConvGeometry& g, const Dims& sizes);

/// Puts the axes in the order that the last tensor has in memory, and merges them.
void order_by_last(Dims& sizes, std::span<Dims> strides);

/// Copies and converts floats, by transposing if the two have different axes consecutive.
void copy_box(const Routines& routines, Dims sizes, In from, const Dims& from_strides, Out to,
              const Dims& to_strides);

/// A box cut into smaller ones of given sizes, but for the last along each axis. They are counted
/// with the channels fastest.
class Cuts {
 public:
  Cuts(const Box& whole, const Dims& sizes);

  int64_t count() const { return count_; }
  Box at(int64_t index) const;

 private:
  const Box& whole_;
  const Dims& sizes_;
  std::array<int64_t, 5> counts_{};
  int64_t count_ = 1;
};

/// Sizes that cut `shape` evenly into boxes of at most about this many pixels, as compact in memory
/// as can be. They have all the channels.
Dims sizes_with_pixels(const Dims& shape, int64_t pixels);

/// Some of an image in f32. The element at an index is at `data` + index times strides + `offset`.
struct Pixels {
  const float* data = nullptr;
  int64_t offset = 0;
  Dims strides{};
};

/// Where the results for a box go. Its first pixel is the sink's pixel 0, and its first channel is
/// the sink's first. A step along an axis is so many pixels. That along the channels is 0, unless
/// each has a plane.
struct Destination {
  PixelSink sink;
  Dims steps;

  /// For a smaller box within it.
  Destination within(const Box& own, const Box& part) const;
};

}  // namespace kingpost::cpu
