// Conv by Winograd's method, for `Math::fast`, along the last two axes.
//
// A tile of m outputs under r taps takes m + r - 1 multiplications, and not m r: its inputs and the
// taps are evaluated at that many points, multiplied there, and interpolated. At each point that is
// a matrix product of tiles by channels, on the register tile. A piece's values at the points stay
// in its thread's cache from the first transform to the last.
#include "backends/cpu/images/winograd_plan.h"
#include "backends/cpu/kernels.h"
#include "base/error.h"

namespace kingpost::cpu {
namespace {

class ConvByPoints final : public WeightedKernel {
 public:
  static Fit fit(const Task& task, const Cpu& cpu) {
    const std::optional<ImageTask> p =
        task.math == Math::fast ? convolution_in(task) : std::nullopt;
    if (!p) return Fit::none;
    const std::vector<WinogradPlan> plans = WinogradPlan::all_for(*p, cpu, !task.input(1).constant);
    return fit_if(
        !plans.empty() && can_follow(*p, cpu, ChannelBlocks(p->out_channels, cpu.routines).width),
        !plans.empty() && 2 * p->out_channels > cpu.routines.lanes &&
            1.05 * plans.front().cycles < WinogradPlan::direct_cycles(*p, cpu));
  }

  ConvByPoints(const Task& task, Cpu& cpu)
      : WeightedKernel(task, cpu),
        method_(choose_method(task)),
        blocks_(p_.out_channels, routines_),
        row_pitch_(round_up(method_.depth, 16) + (p_.in_channels % 16 == 0 ? 0 : 16)) {
    const int64_t tiles = method_.tiles_in(method_.piece);
    input_pitch_ = odd_lines(checked_mul(tiles, row_pitch_));
    sum_pitch_ = odd_lines(tiles * blocks_.width);
    inputs_ = thread_areas(checked_mul(method_.points(), input_pitch_));
    sums_ = thread_areas(method_.points() * sum_pitch_);
    for (int64_t tile = 0; tile < tiles; ++tile) rows_.push_back({tile * row_pitch_, tile});
    const int64_t floats =
        checked_mul(method_.points() * method_.depth, round_up(p_.out_channels, routines_.lanes));
    prepare(
        task,
        {method_.piece,
         blocks_.width,
         method_.cycles * real(cpu.threads()) / real(element_count(p_.shape)),
         p_.has_pixels_in_place(),
         {},
         false,
         true},
        {fmt::format("points {} {} {} {} {}", method_.y.points, method_.x.points, p_.axes[1].taps,
                     p_.axes[2].taps, blocks_.width),
         floats, blocks_.count * chunks(),
         gather_floats(packed_together, blocks_.width) +
             (taps_ + WinogradPoints::most * p_.axes[2].taps) * packed_together * blocks_.width});
  }

  std::string describe() const override {
    return fmt::format("{} x {} outputs from {} x {} points, in {}", method_.y.outputs,
                       method_.x.outputs, method_.y.points, method_.x.points, describe_boxes());
  }
  bool is_inexact() const override { return true; }

  void load() override {
    zeros_.resize(p_.in_channels);
    WeightedKernel::load();
  }

 private:
  static constexpr int64_t packed_together = 16;

  WinogradPlan choose_method(const Task& task) {
    const std::vector<WinogradPlan> plans =
        WinogradPlan::all_for(p_, cpu_, !task.input(1).constant);
    std::vector<int64_t> others;
    for (int64_t rank = 1; rank < std::min<int64_t>(std::ssize(plans), 4); ++rank) {
      others.push_back(rank);
    }
    WinogradPlan plan = plans[choose(task, "method", 0, others)];
    if (const int64_t tiles = choose(task, "tiles", 0, {12, 16, 24, 32, 48, 64, 96}); tiles > 0) {
      Dims shape = p_.shape;
      shape[3] = ceil_div(shape[3], plan.y.outputs);
      shape[4] = ceil_div(shape[4], plan.x.outputs);
      shape[channel_axis] = plan.piece[channel_axis];
      plan.piece = sizes_with_pixels(shape, tiles);
      plan.piece[3] = std::min(plan.piece[3] * plan.y.outputs, p_.shape[3]);
      plan.piece[4] = std::min(plan.piece[4] * plan.x.outputs, p_.shape[4]);
    }
    return plan;
  }

  int64_t chunks() const { return ceil_div(p_.in_channels, packed_together); }
  int64_t plain_taps() const { return method_.depth / p_.in_channels; }
  std::array<int64_t, 3> plain_tap(int64_t index) const {
    const auto [z, y, x] = method_.plain_taps;
    return {index / x / y, index / x % y, index % x};
  }
  /// The weights are [block][point][plain tap][input][output].
  int64_t place_of(int64_t block, int64_t point, int64_t width) const {
    return (block * blocks_.width * method_.points() + point * width) * method_.depth;
  }

  /// out = the sum over the taps of one axis, which are `step` apart, for one of its points.
  void combine_taps(WinogradPoints axis, int64_t taps, int64_t point, const float* first,
                    int64_t step, int64_t length, float* out) const {
    WeightedSum sum{.out = {out}, .length = length};
    if (axis.points == 1) sum.add(1, {first});
    for (int64_t tap = 0; tap < taps && axis.points > 1; ++tap) {
      sum.add(winograd_factor(axis.points, taps, point, tap), {first + tap * step});
    }
    routines_.weighted_sum(sum);
  }

  void pack(int64_t index, const Reader& read, float* raw, float* packed) const override {
    const int64_t block = index / chunks();
    const int64_t first = index % chunks() * packed_together;
    const Range inputs{first, std::min(first + packed_together, p_.in_channels)};
    const int64_t width = round_up(blocks_.at(block).size(), routines_.lanes);
    const int64_t length = inputs.size() * width;
    const int64_t height = p_.axes[1].taps;
    const int64_t across = p_.axes[2].taps;
    float* taps = raw + gather_floats(packed_together, blocks_.width);
    float* row = taps + taps_ * length;
    gather(read, 0, inputs, blocks_.at(block), width, raw, taps);
    for (int64_t plain = 0; plain < plain_taps(); ++plain) {
      const auto [z, y, x] = plain_tap(plain);
      for (int64_t i = 0; i < method_.y.points; ++i) {
        combine_taps(method_.y, height, i, taps + (z * height + y) * across * length,
                     across * length, across * length, row);
        for (int64_t j = 0; j < method_.x.points; ++j) {
          combine_taps(method_.x, across, j, row + x * length, length, length,
                       packed + place_of(block, i * method_.x.points + j, width) +
                           (plain * p_.in_channels + first) * width);
        }
      }
    }
  }

  /// Calls body(index, the place of its first output) for each tile of a piece.
  template <class Body>
  void for_tiles(const Box& piece, Body body) const {
    int64_t tile = 0;
    for (int64_t image = piece.begin[0]; image < piece.end[0]; ++image) {
      for (int64_t z = piece.begin[2]; z < piece.end[2]; ++z) {
        for (int64_t y = piece.begin[3]; y < piece.end[3]; y += method_.y.outputs) {
          for (int64_t x = piece.begin[4]; x < piece.end[4]; x += method_.x.outputs) {
            body(tile++, std::array{image, z, y, x});
          }
        }
      }
    }
  }

  void transform_inputs(const Worker& worker, const Box& piece) {
    const Box box = inputs_of(p_, piece);
    const Pixels x = read(worker, box);
    WinogradTile tile{method_.y, method_.x, nullptr, input_pitch_, p_.in_channels};
    std::array<const float*, std::size_t{WinogradPoints::most} * WinogradPoints::most> inputs{};
    const auto has = [&](int axis, int64_t at) {
      return at >= box.begin[axis] && at < box.end[axis];
    };
    for_tiles(piece, [&](int64_t index, const std::array<int64_t, 4>& output) {
      for (int64_t plain = 0; plain < plain_taps(); ++plain) {
        std::array<int64_t, 3> at = plain == 0 ? std::array<int64_t, 3>{} : plain_tap(plain);
        for (int i = 0; i < 3; ++i) {
          const ConvAxis& a = p_.axes[i];
          at[i] = output[1 + i] * a.stride + at[i] * a.dilation - a.pad_begin;
        }
        const float** input = inputs.data();
        for (int64_t row = at[1]; row < at[1] + method_.y.points; ++row) {
          const bool has_row = has(2, at[0]) && has(3, row);
          const int64_t start =
              x.offset + output[0] * x.strides[0] + at[0] * x.strides[2] + row * x.strides[3];
          for (int64_t column = at[2]; column < at[2] + method_.x.points; ++column) {
            *input++ = has_row && has(4, column) ? x.data + (start + column * x.strides[4])
                                                 : zeros_.data();
          }
        }
        tile.values =
            inputs_.at(worker.launch, worker.thread) + index * row_pitch_ + plain * p_.in_channels;
        routines_.windows.to_points(tile, inputs.data());
      }
    });
  }

  void compute(const Worker& worker, const Box& piece, const Destination& to) override {
    if (moves_to(worker, piece)) transform_inputs(worker, piece);
    const Range channels = piece.along(channel_axis);
    const float* bias = bias_of(worker, channels);
    float* sums = sums_.at(worker.launch, worker.thread);
    const int64_t tiles = method_.tiles_in(piece.sizes());
    const int64_t steps =
        ceil_div(tiles, routines_.windows.tile_rows(blocks_.width)) * method_.depth;
    worker.ahead.pace(real(steps * method_.points() * ceil_div(channels.size(), blocks_.width)));
    for (int64_t first = channels.begin; first < channels.end; first += blocks_.width) {
      const int64_t block = first / blocks_.width;
      const int64_t count = blocks_.at(block).size();
      const int64_t width = round_up(count, routines_.lanes);
      Windows w{.rows = rows_.data(),
                .row_count = tiles,
                .columns = width,
                .depth = {method_.depth, 1, width},
                .ahead_step = std::min(
                    ceil_div(4 * width, ceil_div(tiles, routines_.windows.tile_rows(width))),
                    cache_line)};
      for (int64_t point = 0; point < method_.points(); ++point) {
        w.a = inputs_.at(worker.launch, worker.thread) + point * input_pitch_;
        w.b = weights(worker.launch) + place_of(block, point, width);
        w.ahead = w.b + method_.depth * width;
        w.lines =
            worker.ahead.take(ceil_div(tiles, routines_.windows.tile_rows(width)) * method_.depth);
        routines_.windows.multiply(w, {sums + point * sum_pitch_, width});
      }
      const PixelSink sink = to.sink.from(first - channels.begin);
      const int64_t origin = piece.offset(to.steps);
      for_tiles(piece, [&](int64_t index, const std::array<int64_t, 4>& output) {
        const auto [image, z, y, x] = output;
        routines_.windows.from_points(
            {method_.y, method_.x, sums + index * width, sum_pitch_, count},
            {image * to.steps[0] + z * to.steps[2] + y * to.steps[3] + x - origin, to.steps[3],
             std::min(method_.y.outputs, piece.end[3] - y),
             std::min(method_.x.outputs, piece.end[4] - x), bias + (first - channels.begin)},
            sink);
      });
    }
  }

  WinogradPlan method_;
  ChannelBlocks blocks_;
  int64_t row_pitch_;
  int64_t input_pitch_ = 0;
  int64_t sum_pitch_ = 0;
  Area inputs_, sums_;
  std::vector<Windows::Row> rows_;
  std::vector<float> zeros_;
};

}  // namespace

KernelEntry conv_points_kernel() {
  return KernelEntry::of<ConvByPoints>("conv.winograd", ImageTask::features);
}

}  // namespace kingpost::cpu
