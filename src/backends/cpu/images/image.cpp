#include "backends/cpu/images/image.h"

#include <utility>

#include "backends/cpu/formula/grids.h"

namespace kingpost::cpu {

Dims input_shape(const ConvGeometry& g) {
  return {g.batch, g.groups * g.in_channels, g.axes[0].in, g.axes[1].in, g.axes[2].in};
}

Dims output_shape(const ConvGeometry& g) {
  return {g.batch, g.groups * g.out_channels, g.axes[0].out, g.axes[1].out, g.axes[2].out};
}

std::optional<Dims> strides_as(const Dims& image, const Dims& shape, const Dims& strides) {
  const std::optional<Layout> layout = compose(image, {dense_strides(image)}, shape, {strides});
  if (!layout) return std::nullopt;
  return broadcast_strides(image, layout->strides, image);
}

Dims channels_last(const Dims& sizes, int64_t pitch) {
  const int64_t row = checked_mul(sizes[4], pitch);
  const int64_t plane = checked_mul(sizes[3], row);
  return {checked_mul(sizes[2], plane), 1, plane, row, pitch};
}

std::optional<int64_t> pixel_pitch(const Dims& sizes, const Dims& strides) {
  Dims shape{sizes[0], sizes[2], sizes[3], sizes[4]};
  Dims steps{strides[0], strides[2], strides[3], strides[4]};
  merge_axes(shape, steps);
  if (shape.rank() > 1 || (sizes[channel_axis] > 1 && strides[channel_axis] != 1)) return {};
  return shape[0] == 1 ? sizes[channel_axis] : steps[0];
}

Box inputs_of(const ConvGeometry& g, const Box& outputs) {
  Box box = outputs;
  box.begin[channel_axis] = outputs.begin[channel_axis] / g.out_channels * g.in_channels;
  box.end[channel_axis] = ceil_div(outputs.end[channel_axis], g.out_channels) * g.in_channels;
  for (int axis = spatial_axis; const ConvAxis& a : g.axes) {
    const int64_t first = outputs.begin[axis];
    const int64_t last = outputs.end[axis] - 1;
    const Range reached =
        g.transposed
            ? Range{ceil_div(first + a.pad_begin - a.extent() + 1, a.stride),
                    floor_div(last + a.pad_begin, a.stride) + 1}
            : Range{first * a.stride - a.pad_begin, last * a.stride - a.pad_begin + a.extent()};
    box.begin[axis] = std::clamp<int64_t>(reached.begin, 0, a.in);
    box.end[axis] = std::clamp(reached.end, box.begin[axis], a.in);
    ++axis;
  }
  return box;
}

Dims most_inputs_of(const ConvGeometry& g, const Dims& sizes) {
  Dims most{sizes[batch_axis], ceil_div(sizes[channel_axis], g.out_channels) * g.in_channels};
  for (const ConvAxis& a : g.axes) {
    const int64_t span = sizes[most.rank()] - 1;
    most.push_back(std::min(a.in, g.transposed ? (span + a.extent() - 1) / a.stride + 1
                                               : span * a.stride + a.extent()));
  }
  return most;
}

void order_by_last(Dims& sizes, std::span<Dims> strides) {
  // An insertion sort, since the library's stable one would allocate.
  for (int axis = 1; axis < sizes.rank(); ++axis) {
    for (int i = axis; i > 0 && strides.back()[i - 1] < strides.back()[i]; --i) {
      std::swap(sizes[i - 1], sizes[i]);
      for (Dims& each : strides) std::swap(each[i - 1], each[i]);
    }
  }
  merge_axes(sizes, strides);
}

void copy_box(const Routines& routines, Dims sizes, In from, const Dims& from_strides, Out to,
              const Dims& to_strides) {
  if (std::ranges::count(sizes, 0) != 0) return;
  std::array strides{from_strides, to_strides};
  order_by_last(sizes, strides);
  const auto& [source, target] = strides;
  const int column = sizes.rank() - 1;
  const auto unit = static_cast<int>(std::ranges::find(source, 1) - source.begin());
  const int row = unit < column ? unit : column - 1;
  const int64_t columns = std::exchange(sizes[column], 1);
  const int64_t rows = row < 0 ? 1 : std::exchange(sizes[row], 1);
  for (int64_t i = 0, count = element_count(sizes); i < count; ++i) {
    const In in = from + offset_of(i, sizes, source);
    const Out out = to + offset_of(i, sizes, target);
    move_block(routines, grid_of(in, row < 0 ? 0 : source[row], source[column]),
               grid_of(out, row < 0 ? 0 : target[row], target[column]), rows, columns);
  }
}

Cuts::Cuts(const Box& whole, const Dims& sizes) : whole_(whole), sizes_(sizes) {
  for (int axis = 0; axis < sizes.rank(); ++axis) {
    const int64_t size = whole.size(axis);
    counts_[axis] = size <= sizes[axis] ? std::min<int64_t>(size, 1) : ceil_div(size, sizes[axis]);
    count_ *= counts_[axis];
  }
}

Box Cuts::at(int64_t index) const {
  Box box = whole_;
  for (const int axis : {1, 4, 3, 2, 0}) {
    if (counts_[axis] == 1) continue;
    box.begin[axis] += index % counts_[axis] * sizes_[axis];
    box.end[axis] = std::min(box.begin[axis] + sizes_[axis], whole_.end[axis]);
    index /= counts_[axis];
  }
  return box;
}

Dims sizes_with_pixels(const Dims& shape, int64_t pixels) {
  Dims sizes = shape;
  for (const int axis : {4, 3, 2, 0}) {
    pixels = std::max<int64_t>(pixels, 1);
    sizes[axis] = ceil_div(shape[axis], ceil_div(shape[axis], pixels));
    pixels = sizes[axis] == shape[axis] ? pixels / shape[axis] : 1;
  }
  return sizes;
}

Destination Destination::within(const Box& own, const Box& part) const {
  const int64_t pixel = part.offset(steps) - own.offset(steps);
  const int64_t channel = part.begin[channel_axis] - own.begin[channel_axis];
  Destination result{sink.from(steps[channel_axis] == 0 ? channel : 0), steps};
  Finishing& finishing = result.sink.finishing;
  result.sink.c += pixel * sink.pitch;
  if (finishing.before != nullptr) finishing.before += pixel * finishing.pitch;
  if (finishing.after != nullptr) finishing.after += pixel * finishing.pitch;
  return result;
}

}  // namespace kingpost::cpu
