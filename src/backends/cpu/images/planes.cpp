// Conv with output channels as the rows of the register tile, and vectors along the pixels. That
// keeps the lanes busy where a group has few output channels.
//
// A piece's inputs are copied into padded planes, one for each phase of the strides. A tap is then
// an offset, the same for every pixel, so the tile runs along all the rows of a plane as if they
// were one. What it computes in the margins is dropped. Long rows go one at a time instead, and
// then the tile can store to an output that has planes too. So it can if each tap along a row gets
// a plane of its own, which pays where the inputs are few beside the outputs.
#include <cmath>

#include "backends/cpu/formula/grids.h"
#include "backends/cpu/images/weights.h"
#include "backends/cpu/kernels.h"
#include "base/error.h"

namespace kingpost::cpu {
namespace {

/// Along one axis, tap t reads plane `slots[t]` at the output's own place plus `shifts[t]`.
struct AxisPlanes {
  AxisPlanes(const ConvAxis& axis, int64_t outputs, bool may_have_margin = true,
             bool is_one_row = false) {
    // Taps that are further apart than the outputs each get a plane of their own. Only between
    // rows is a margin computed, so one row may have any.
    const int64_t apart = is_one_row ? axis.dilation : axis.extent();
    const bool shares = may_have_margin && apart <= outputs * axis.stride;
    for (int64_t tap = 0; tap < axis.taps; ++tap) {
      const int64_t shift = shares ? tap * axis.dilation / axis.stride : 0;
      const int64_t start = tap * axis.dilation - shift * axis.stride - axis.pad_begin;
      const auto found = std::ranges::find(starts, start);
      slots.push_back(found - starts.begin());
      if (found == starts.end()) starts.push_back(start);
      shifts.push_back(shift);
    }
    length = outputs + shifts.back();
  }

  /// Element i of a plane is the input (the first output + i) * stride + start.
  std::vector<int64_t> starts;
  std::vector<int64_t> slots, shifts;
  int64_t length;
};

class ConvByPlanes final : public WeightedKernel {
 public:
  static Fit fit(const Task& task, const Cpu& cpu) {
    const std::optional<ImageTask> p = convolution_in(task);
    constexpr double most_depth = 1 << 16;
    if (!p || p->transposed || p->in_channels == 0 ||
        real(p->in_channels) * real(p->volume(&ConvAxis::taps)) > most_depth ||
        !can_follow(*p, cpu, channel_unit(*p, cpu))) {
      return Fit::none;
    }
    const int64_t plane = p->axes[1].out * p->axes[2].out;
    const int64_t lanes = cpu.routines.lanes;
    const bool is_good =
        2 * p->out_channels <= lanes
            ? plane >= lanes && (p->only_maps() || !p->is_depthwise())
            : plane >= 2 * cpu.routines.tile_columns && beats_pixels(task, *p, lanes);
    // Otherwise a pool or a reduction does better as a step of its own.
    return fit_if(is_good || p->only_maps(), is_good);
  }

  ConvByPlanes(const Task& task, Cpu& cpu)
      : WeightedKernel(task, cpu),
        depth_(p_.in_channels * taps_),
        by_rows_(choose(task, "by_rows", gains_by_rows(p_, routines_.lanes) ? 1 : 0, {0}) != 0),
        is_direct_(has_planes(task, p_) &&
                   choose(task, "direct", by_rows_ || gains_by_storing(p_) ? 1 : 0, {0, 1}) != 0),
        piece_(choose_piece(task)),
        axes_{AxisPlanes(p_.axes[0], 1), AxisPlanes(p_.axes[1], piece_[3]),
              AxisPlanes(p_.axes[2], piece_[4], by_rows_ || !is_direct_ || piece_[3] == 1,
                         piece_[3] == 1)},
        pitch_(axes_[2].length),
        plane_floats_(axes_[1].length * pitch_),
        channel_floats_(odd_lines(plane_floats_ * std::ssize(axes_[0].starts) *
                                  std::ssize(axes_[1].starts) * std::ssize(axes_[2].starts))),
        group_floats_(round_up(p_.out_channels, routines_.tile_rows) * depth_ + 1) {
    const int64_t channels = piece_[channel_axis] / p_.out_channels * p_.in_channels;
    staged_floats_ = channels * channel_floats_ + routines_.tile_columns + pitch_;
    prefetches_ = choose(task, "prefetch", bytes_moved(task) > cpu.caches.l2 ? 1 : 0, {0, 1}) != 0;
    planes_ = thread_areas(staged_floats_);
    prepare(task,
            {piece_, channel_unit(p_, cpu), real(depth_ + 16) / real(2 * routines_.lanes), true,
             by_rows_ ? 1 : pitch_, is_direct_},
            {"planes", checked_mul(p_.groups, group_floats_), p_.groups,
             2 * routines_.tile_rows * depth_});
  }

  std::string describe() const override { return "padded planes, in " + describe_boxes(); }

  void load() override {
    WeightedKernel::load();
    for (int64_t k = 0; k < depth_; ++k) {
      const std::array<int64_t, 3> tap = tap_of(k);
      const int64_t plane =
          plane_of(axes_[0].slots[tap[0]], axes_[1].slots[tap[1]], axes_[2].slots[tap[2]]);
      offsets_.push_back(static_cast<std::int32_t>(k / taps_ * channel_floats_ + plane +
                                                   axes_[1].shifts[tap[1]] * pitch_ +
                                                   axes_[2].shifts[tap[2]]));
    }
    offsets_.resize(depth_ + Product::offsets_ahead);
  }

 private:
  static constexpr int64_t most_shallow_depth = 96;

  /// Whether the output is f32, and its rows follow each other.
  static bool has_planes(const Task& task, const ImageTask& p) {
    const Dims& strides = p.output_strides.front();
    return p.only_maps() && task.output().dtype == DType::f32 &&
           is_dense({p.shape[3], p.shape[4]}, {strides[3], strides[4]});
  }

  static int64_t channel_unit(const ImageTask& p, const Cpu& cpu) {
    return p.groups > 1
               ? p.out_channels
               : std::min(p.out_channels, std::max(cpu.routines.lanes, cpu.routines.tile_rows));
  }

  /// By pixels, a tile of one vector waits for its loads, and planes need a transpose or two.
  static bool beats_pixels(const Task& task, const ImageTask& p, int64_t lanes) {
    const int64_t depth = p.in_channels * p.volume(&ConvAxis::taps);
    if (has_planes(task, p) && depth <= most_shallow_depth) return true;
    if (!has_slim_margins(p)) return false;
    // Each pixel that reaches the padding has taps of its own, and so a tile of one row.
    if (p.axes[2].taps >= 64 && p.axes[2].pad_begin >= 16 * p.axes[2].stride) return true;
    if (p.out_channels <= lanes && p.axes[2].taps > 1 && p.axes[2].stride == 1) return true;
    const bool stays_planar = p.only_maps()
                                  ? has_planes(task, p)
                                  : !p.has_pixels_in_place() && p.pool == nullptr &&
                                        depth > p.in_channels && p.output_strides.front()[4] <= 1;
    const bool is_light = p.axes[2].stride == 1 && depth <= 4 * most_shallow_depth;
    return stays_planar && (2 * p.out_channels <= 3 * lanes || is_light);
  }

  static int64_t margin_of(const ConvAxis& x) { return (x.extent() - 1) / x.stride; }

  static bool has_slim_margins(const ImageTask& p) {
    const ConvAxis& x = p.axes[2];
    return p.axes[1].out == 1 || 4 * margin_of(x) <= x.out;
  }

  static bool gains_by_rows(const ImageTask& p, int64_t lanes) {
    const ConvAxis& x = p.axes[2];
    const int64_t margin = margin_of(x);
    // Short rows end in narrow tiles, but margins would slow every pass of a reduction.
    const int64_t least_vectors = p.reduced_shape[4] == p.shape[4] ? 6 : 2;
    return margin > 0 && p.axes[1].out > 1 && x.out > least_vectors * lanes &&
           10 * round_up(x.out, lanes) <= 11 * (x.out + margin);
  }

  /// Whether a plane for each tap along a row costs less than margins and a copy of the result.
  static bool gains_by_storing(const ImageTask& p) {
    const ConvAxis& x = p.axes[2];
    const int64_t copies = p.axes[1].out == 1 ? 0 : std::max<int64_t>(x.taps - x.stride, 0);
    return !has_slim_margins(p) || 2 * copies * p.in_channels * p.axes[0].taps <= p.out_channels;
  }

  /// Whole groups, and enough of them to transpose whole vectors.
  Dims choose_piece(const Task& task) {
    const int64_t groups =
        std::min(ceil_div(routines_.lanes, std::min(p_.in_channels, p_.out_channels)), p_.groups);
    const ConvAxis& x = p_.axes[2];
    const bool has_margins = by_rows_ || !is_direct_ || p_.axes[1].out == 1;
    const double copies = real(p_.axes[0].taps * std::min(p_.axes[1].stride, p_.axes[1].taps) *
                               (has_margins ? std::min(x.stride, x.taps) : x.taps));
    const double each =
        real(groups) * (real(p_.in_channels) * copies +
                        real(std::min<int64_t>(p_.out_channels, is_direct_ ? 16 : INT64_MAX)));
    const double in_cache =
        real(cpu_.caches.l2 * choose(task, "l2_sixteenths", 4, {1, 2, 8})) / 64 / each;
    const int64_t planes = p_.batch * p_.axes[0].out * ceil_div(p_.groups, groups);
    const int64_t plane = p_.axes[1].out * p_.axes[2].out;
    int64_t parts = ceil_div(plane, std::clamp<int64_t>(std::llround(in_cache), 48, 1 << 13));
    if (parts * planes < 8 * cpu_.threads() && planes % cpu_.threads() != 0) {
      parts = round_up(parts, cpu_.threads());
    }
    return sizes_with_pixels(
        {1, groups * p_.out_channels, 1, p_.axes[1].out, p_.axes[2].out},
        round_up(ceil_div(plane, parts), parts <= p_.axes[1].out ? p_.axes[2].out : 1));
  }

  std::array<int64_t, 3> tap_of(int64_t k) const {
    const auto& [z, y, x] = p_.axes;
    return {k / x.taps / y.taps % z.taps, k / x.taps % y.taps, k % x.taps};
  }
  int64_t plane_of(int64_t z, int64_t y, int64_t x) const {
    return ((z * std::ssize(axes_[1].starts) + y) * std::ssize(axes_[2].starts) + x) *
           plane_floats_;
  }

  /// A group's weights are strips of rows, and then a word that is 1 if all are finite.
  void pack(int64_t group, const Reader& read, float* raw, float* packed) const override {
    const int64_t rows = routines_.tile_rows;
    float* strips = packed + group * group_floats_;
    bool is_finite = true;
    for (int64_t m = 0; m < p_.out_channels; m += rows) {
      const int64_t count = std::min(rows, p_.out_channels - m);
      read((group * p_.out_channels + m) * depth_, count * depth_, raw);
      is_finite = is_finite && routines_.all_finite({raw}, count * depth_);
      routines_.pack_strip({raw}, depth_, count, depth_, strips + m * depth_);
    }
    strips[group_floats_ - 1] = is_finite ? 1 : 0;
  }

  void stage_plane(const Launch& launch, const Box& piece, const std::array<int64_t, 3>& starts,
                   float* plane) const {
    const Box channels = inputs_of(p_, piece);
    Dims sizes{1, channels.size(channel_axis)};
    Dims from_strides = p_.x_strides;
    const Dims to_strides{0, channel_floats_, 0, pitch_, 1};
    int64_t from = piece.begin[batch_axis] * p_.x_strides[batch_axis] +
                   channels.begin[channel_axis] * p_.x_strides[channel_axis];
    float* to = plane;
    for (int axis = spatial_axis, i = 0; i < 3; ++i, ++axis) {
      const ConvAxis& a = p_.axes[i];
      const int64_t first = piece.begin[axis] * a.stride + starts[i];
      const auto place_of = [&](int64_t input) {
        return std::clamp<int64_t>(ceil_div(input - first, a.stride), 0, axes_[i].length);
      };
      sizes.push_back(place_of(a.in) - place_of(0));
      from += (first + place_of(0) * a.stride) * p_.x_strides[axis];
      from_strides[axis] *= a.stride;
      to += place_of(0) * to_strides[axis];
    }
    copy_box(routines_, sizes, p_.x.in(launch) + from, from_strides, {to}, to_strides);
  }

  /// It differs between two pieces if their planes have padding in different places.
  Box padding_of(const Box& piece) const {
    Box box = whole_box({1, 1, 1, 1, 1});
    for (int axis = spatial_axis; const ConvAxis& a : p_.axes) {
      const int64_t first = piece.begin[axis] * a.stride - a.pad_begin;
      const int64_t end = first + axes_[axis - spatial_axis].length * a.stride + a.extent();
      box.begin[axis] = std::min<int64_t>(first, 0);
      box.end[axis++] =
          (a.out - 1) * a.stride + a.extent() - a.pad_begin > a.in ? std::max(end, a.in) : 0;
    }
    return box;
  }

  /// The last plane of a box, whose channels are first or last.
  static Region region_of(In tensor, const Dims& strides, Box box) {
    box.begin[spatial_axis] = box.end[spatial_axis] - 1;
    const int64_t size = element_size(tensor.dtype);
    const void* first = (tensor + box.offset(strides)).data;
    if (strides[4] > 1) {
      return {first, box.size(3), box.size(4) * strides[4] * size, strides[3] * size};
    }
    return {first, box.size(channel_axis), ((box.size(3) - 1) * strides[3] + box.size(4)) * size,
            strides[channel_axis] * size};
  }

  Box piece_after(Box piece) const {
    for (const int axis : {4, 3, 2, 0}) {
      const bool wraps = piece.end[axis] == p_.shape[axis];
      piece.begin[axis] = wraps ? 0 : piece.end[axis];
      piece.end[axis] = std::min(piece.begin[axis] + piece_[axis], p_.shape[axis]);
      if (!wraps) break;
    }
    return piece;
  }

  void compute(const Worker& worker, const Box& piece, const Destination& to) override {
    float* planes = planes_.at(worker.launch, worker.thread);
    if (moves_to(worker, padding_of(piece))) std::fill_n(planes, staged_floats_, 0.0F);
    const auto& [deep, down, across] = axes_;
    for (int64_t z = 0; z < std::ssize(deep.starts); ++z) {
      for (int64_t y = 0; y < std::ssize(down.starts); ++y) {
        for (int64_t x = 0; x < std::ssize(across.starts); ++x) {
          stage_plane(worker.launch, piece, {deep.starts[z], down.starts[y], across.starts[x]},
                      planes + plane_of(z, y, x));
        }
      }
    }
    const Range channels = piece.along(channel_axis);
    const float* bias = bias_of(worker, channels);
    const int64_t lines = by_rows_ ? piece.size(3) : 1;
    const int64_t columns = (piece.size(3) - lines) * pitch_ + piece.size(4);
    const int64_t rows = std::min(channels.size(), p_.out_channels);
    const int64_t groups = channels.size() / rows;
    const int64_t turn_depth = routines_.turn_depth(depth_ / 12);
    const int64_t turns = lines * groups * ceil_div(rows, routines_.tile_rows) *
                          ceil_div(columns, routines_.tile_columns) * (depth_ / turn_depth);
    Prefetcher inputs_ahead(
        region_of(p_.x.in(worker.launch), p_.x_strides, inputs_of(p_, piece_after(piece))), turns);
    const bool fetches_output = p_.pool == nullptr && p_.output_strides.front()[4] != 0;
    Prefetcher outputs_ahead(
        fetches_output ? region_of(output(worker.launch), p_.output_strides.front(), piece)
                       : Region{},
        turns);
    for (int64_t group = 0; group < groups; ++group) {
      const float* strips =
          weights(worker.launch) + (channels.begin / p_.out_channels + group) * group_floats_;
      Product product{.rows = rows,
                      .columns = round_up(columns, routines_.lanes),
                      .depth = depth_,
                      .a = strips + channels.begin % p_.out_channels * depth_,
                      .a_step = routines_.tile_rows,
                      .a_strip = routines_.tile_rows * depth_,
                      .b = planes + group * p_.in_channels * channel_floats_,
                      .b_offsets = offsets_.data(),
                      .c = to.sink.c + group * rows * to.steps[channel_axis],
                      .c_pitch = to.steps[channel_axis],
                      .row_bias = bias + group * rows,
                      .turn_depth = turn_depth,
                      .a_ahead = prefetches_ ? &inputs_ahead : nullptr,
                      .b_ahead = &outputs_ahead};
      for (int64_t line = 0; line < lines; ++line) {
        if (strips[group_floats_ - 1] == 0) {
          multiply_without_padding(piece, product, line, columns);
        } else if (is_direct_ && line + 1 == lines) {
          multiply_into_output(product, columns);
        } else {
          routines_.multiply(product);
        }
        product.b += pitch_;
        product.c += to.steps[3];
      }
    }
  }

  /// Each strip fetches the rows of the next, and nothing is stored beyond `columns`.
  void multiply_into_output(const Product& whole, int64_t columns) const {
    const int64_t rows = routines_.tile_rows;
    const int64_t rest = columns % routines_.lanes;
    Product strip = whole;
    const int64_t turns = ceil_div(columns, routines_.tile_columns) * (depth_ / strip.turn_depth);
    for (int64_t row = 0; row < whole.rows; row += rows) {
      strip.rows = std::min(rows, whole.rows - row);
      strip.columns = columns - rest;
      strip.a = whole.a + row / rows * whole.a_strip;
      strip.b = whole.b;
      strip.c = whole.c + row * whole.c_pitch;
      strip.c_pitch = whole.c_pitch;
      strip.row_bias = whole.row_bias + row;
      const auto half = [&](int64_t first) {
        return Prefetcher(
            {strip.c + first * whole.c_pitch, rows / 2, 4 * columns, 4 * whole.c_pitch}, turns);
      };
      Prefetcher upper = half(rows);
      Prefetcher lower = half(rows + rows / 2);
      strip.a_ahead = row + 2 * rows <= whole.rows ? &upper : nullptr;
      strip.b_ahead = &lower;
      routines_.multiply(strip);
      if (rest == 0) continue;
      std::array<float, 8 * 16> last;  // NOLINT(*-member-init)
      float* end = strip.c + strip.columns;
      strip.b += std::exchange(strip.columns, routines_.lanes);
      strip.c = last.data();
      strip.c_pitch = routines_.lanes;
      strip.a_ahead = nullptr;
      routines_.multiply(strip);
      move_block(routines_, grid_of(In{last.data()}, routines_.lanes),
                 grid_of(Out{end}, whole.c_pitch), strip.rows, rest);
    }
  }

  /// An infinite or NaN weight times the padding's zero would spoil outputs that the weight does
  /// not reach. For such weights this slow loop leaves the padding out.
  void multiply_without_padding(const Box& piece, const Product& product, int64_t line,
                                int64_t columns) const {
    const int64_t rows = routines_.tile_rows;
    const auto lands = [&](int64_t j, int64_t k) {
      const std::array<int64_t, 3> place{0, line + j / pitch_, j % pitch_};
      return std::ranges::all_of(std::array{0, 1, 2}, [&](int i) {
        const Range taps =
            p_.axes[i].taps_within(piece.begin[spatial_axis + i] + place[i], {0, p_.axes[i].in});
        return tap_of(k)[i] >= taps.begin && tap_of(k)[i] < taps.end;
      });
    };
    for (int64_t r = 0; r < product.rows; ++r) {
      const float* a = product.a + r / rows * product.a_strip + r % rows;
      for (int64_t j = 0; j < columns; ++j) {
        float sum = 0;
        for (int64_t k = 0; k < depth_; ++k) {
          if (lands(j, k)) sum += a[k * rows] * product.b[offsets_[k] + j];
        }
        product.c[r * product.c_pitch + j] = sum + product.row_bias[r];
      }
    }
  }

  int64_t depth_;
  /// Whether each row is a product of its own, so that the sums have no margins.
  bool by_rows_;
  bool is_direct_;
  Dims piece_;
  std::array<AxisPlanes, 3> axes_;
  int64_t pitch_, plane_floats_, channel_floats_, group_floats_;
  int64_t staged_floats_ = 0;
  bool prefetches_ = false;
  Area planes_;
  std::vector<std::int32_t> offsets_;
};

}  // namespace

KernelEntry conv_planes_kernel() {
  return KernelEntry::of<ConvByPlanes>("conv.planes", ImageTask::features);
}

}  // namespace kingpost::cpu
