// ConvTranspose by Winograd's method, for `Math::fast`, along one axis (see winograd_axis.h).
//
// At each point, what is left is a ConvTranspose with a single tap on that axis, whose outputs are
// the channels' phases. So the points become groups of one smaller problem, which another kernel
// solves. That may be this one again, on the next axis. The outermost axis goes first, because the
// transforms along it are sums of whole rows.
#include <optional>

#include "backends/cpu/conv/problem.h"
#include "backends/cpu/conv/winograd_axis.h"
#include "backends/cpu/kernels.h"
#include "base/error.h"
#include "base/shape.h"

namespace kingpost::cpu {
namespace {

/// A tensor's pixels as [outer][the axis][inner].
struct AroundAxis {
  int64_t outer = 1;
  int64_t inner = 1;

  AroundAxis(const ConvProblem& p, int axis, int64_t ConvAxis::*size) {
    for (int other = 0; other < 3; ++other) {
      if (other != axis) (other < axis ? outer : inner) *= p.axes[other].*size;
    }
  }
};

/// How much of the end of an axis is cut off. If negative, it is extended.
int64_t pad_end(const ConvAxis& a) {
  return a.stride * (a.in - 1) + (a.taps - 1) * a.dilation + 1 - a.pad_begin - a.out;
}

std::optional<int> winograd_axis_of(const ConvProblem& p) {
  const auto can_be_restated = [](const ConvAxis& a) {
    return a.in > 0 && a.out > 0 && -pad_end(a) < std::max(a.stride, a.dilation);
  };
  const auto* found = std::ranges::find_if(p.axes, WinogradAxis::suits);
  if (found == p.axes.end() || p.in_channels == 0 ||
      !std::ranges::all_of(p.axes, can_be_restated)) {
    return std::nullopt;
  }
  return static_cast<int>(found - p.axes.begin());
}

class WinogradConv final : public CpuKernel {
 public:
  static Fit fit(const Task& task, const Cpu& cpu) {
    if (task.math != Math::fast || !ConvProblem::matches(task)) return Fit::none;
    const ConvProblem p(task);
    const std::optional<int> axis = winograd_axis_of(p);
    if (!axis) return Fit::none;
    return pays(p, *axis, cpu) ? Fit::good : Fit::poor;
  }

  WinogradConv(const Task& task, Cpu& cpu)
      : CpuKernel(cpu),
        p_(task),
        epilogue_(routines_, task),
        axis_index_(winograd_axis_of(p_).value()),
        axis_(p_.axes[axis_index_]),
        in_(p_, axis_index_, &ConvAxis::in),
        out_(p_, axis_index_, &ConvAxis::out),
        taps_(p_, axis_index_, &ConvAxis::taps) {
    const Task inner = inner_task(task);
    inner_ = plan_best(inner, cpu);
    weight_floats_ = element_count(inner.input(1).type.shape);
    inputs_ = shared_area(element_count(inner.input(0).type.shape));
    weights_ = shared_area(p_.constant_weights ? 0 : weight_floats_);
    raw_weights_ = thread_areas(raw_floats());
    sums_ = shared_area(element_count(inner.output().shape));
    inner_scratch_ = shared_area(ceil_div(inner_->scratch_bytes(), 4));
    lines_ = thread_areas(2 * tile_outputs() * line_pitch());
    phase_rows_ = thread_areas(2 * tile_outputs());
  }

  std::string describe() const override {
    return fmt::format("{} cells from {} points along the {}, each by {}", tile_cells, axis_.points,
                       std::array{"depth", "height", "width"}[axis_index_], inner_->describe());
  }

  bool is_inexact() const override { return true; }
  bool packs(int operand) const override { return operand == p_.w.operand && constant_; }
  int64_t packed_bytes() const override {
    return constant_ && !inner_->packs(1) ? weight_floats_ * 4 : inner_->packed_bytes();
  }

  void load() override {
    if (constant_) {
      constant_->values.resize(weight_floats_);
      std::vector<float> raw(raw_floats());
      for (int64_t channel = 0; channel < p_.groups * p_.in_channels; ++channel) {
        transform_weights(nullptr, channel, raw.data(), constant_->values.data());
      }
    }
    inner_->load();
    if (constant_ && inner_->packs(1)) constant_->values = std::vector<float>();
  }

  void enqueue(const Launch& launch) override {
    float* weights = constant_ ? constant_->values.data() : weights_.at(launch);
    if (!constant_) {
      for_each_line(p_.groups * p_.in_channels, 4 * raw_floats(), [&](int64_t channel, int thread) {
        transform_weights(&launch, channel, raw_weights_.at(launch, thread), weights);
      });
    }
    for_each_line(p_.batch * p_.groups * p_.in_channels * in_.outer, axis_.in * in_.inner,
                  [&](int64_t line, int thread) { transform_inputs(launch, thread, line); });
    const std::array operands{Address{inputs_.at(launch)}, Address{weights}};
    const Address sums{sums_.at(launch)};
    inner_->enqueue({operands, {&sums, 1}, {inner_scratch_.at(launch)}});
    for_each_line(p_.batch * p_.groups * p_.out_channels * out_.outer, axis_.out * out_.inner,
                  [&](int64_t line, int thread) { transform_sums(launch, thread, line); });
  }

 private:
  static constexpr int64_t tile_cells = WinogradAxis::tile_cells;

  /// Constant weights at the points, which exist only once they are loaded.
  struct PointWeights final : Source {
    using Source::Source;
    void read(int64_t first, int64_t count, void* out) const override {
      std::copy_n(values.data() + first, count, static_cast<float*>(out));
    }
    std::vector<float> values;
  };

  /// Whether the multiply-adds that it saves take clearly longer than the transforms.
  static bool pays(const ConvProblem& p, int index, const Cpu& cpu) {
    const WinogradAxis axis(p.axes[index]);
    const double images = real(p.batch * p.groups);
    const double weights = real(p.in_channels * p.out_channels) * real(p.taps);
    const double growth = real(axis.points * axis.tiles) / real(axis.in);
    const double saved = images * weights * real(p.in_pixels) *
                         (1 - growth * real(axis.stride) / real(axis.taps)) /
                         real(2 * cpu.routines.lanes);
    const double inputs = images * real(p.in_channels) * real(p.in_pixels);
    const double outputs = images * real(p.out_channels) * real(p.out_pixels);
    const double floats = (inputs + outputs) * (1 + growth);
    // Cycles for each float, and for each line, which take many calls if the axis is the last.
    // On other axes, a row that is shorter than a vector takes as long as one.
    const int64_t in_row = AroundAxis(p, index, &ConvAxis::in).inner;
    const int64_t out_row = AroundAxis(p, index, &ConvAxis::out).inner;
    const double lane_use =
        index == 2 ? 1 : std::min(real(out_row) / real(cpu.routines.lanes), 1.0);
    const double moving = floats * (4 * floats > real(cpu.caches.l3) ? 0.9 : 0.45) / lane_use;
    const double lines = inputs / real(axis.in * in_row) + outputs / real(axis.out * out_row);
    const double packing = p.constant_weights ? 0 : 12 * weights * real(p.groups);
    return saved > 1.5 * (moving + 600 * lines + packing) + 20'000;
  }

  int64_t raw_floats() const { return 2 * p_.out_channels * p_.taps; }
  int64_t tile_outputs() const { return tile_cells * axis_.stride; }
  int64_t line_pitch() const { return axis_index_ == 2 ? round_up(axis_.tiles + 2, 16) : 0; }

  Task inner_task(const Task& task) {
    const int64_t groups = p_.groups * axis_.points;
    Dims x{p_.batch, groups * p_.in_channels};
    Dims w{groups * p_.in_channels, p_.out_channels * axis_.stride};
    std::vector<int64_t> strides, dilations, pads(6), output_padding;
    for (int i = 0; i < 3; ++i) {
      const ConvAxis a = i == axis_index_ ? ConvAxis{axis_.tiles, axis_.tiles} : p_.axes[i];
      x.push_back(a.in);
      w.push_back(a.taps);
      strides.push_back(a.stride);
      dilations.push_back(a.dilation);
      pads[i] = a.pad_begin;
      pads[3 + i] = std::max<int64_t>(pad_end(a), 0);
      output_padding.push_back(std::max<int64_t>(-pad_end(a), 0));
    }
    if (p_.constant_weights) constant_ = std::make_shared<PointWeights>(TensorType{DType::f32, w});
    Task inner = plain_task(
        "conv_transpose",
        {{{DType::f32, x}, dense_strides(x)}, {{DType::f32, w}, dense_strides(w), constant_}},
        {{"group", groups},
         {"strides", strides},
         {"dilations", dilations},
         {"pads", pads},
         {"output_padding", output_padding}});
    // Each axis makes the error a few times larger, so there are at most two.
    inner.math = choose(task, "most_axes", 2, {1}) == 2 ? Math::fast : Math::exact;
    inner.settings = {{"most_axes", 1}};
    return inner;
  }

  /// Where a channel of one image and group stands at a point, among `channels` for each.
  int64_t channel_at(int64_t channel, int64_t channels, int64_t point) const {
    return (channel / channels * axis_.points + point) * channels + channel % channels;
  }

  void transform_weights(const Launch* launch, int64_t channel, float* raw, float* weights) const {
    p_.read_weights(routines_, launch, channel / p_.in_channels, channel % p_.in_channels,
                    {0, p_.out_channels}, raw);
    const int64_t phases = p_.out_channels * axis_.stride;
    for (int64_t point = 0; point < axis_.points; ++point) {
      float* out =
          weights + channel_at(channel, p_.in_channels, point) * phases * taps_.outer * taps_.inner;
      for (int64_t phase = 0; phase < phases; ++phase) {
        for (int64_t outer = 0; outer < taps_.outer; ++outer, out += taps_.inner) {
          const float* line =
              raw + phase / axis_.stride * p_.taps + outer * axis_.taps * taps_.inner;
          std::fill_n(out, taps_.inner, 0.0F);
          for (int64_t tap = phase % axis_.stride; tap < axis_.taps; tap += axis_.stride) {
            const float factor = axis_.from_taps[point][tap / axis_.stride];
            for (int64_t i = 0; i < taps_.inner; ++i) {
              out[i] += factor * line[tap * taps_.inner + i];
            }
          }
        }
      }
    }
  }

  void transform_inputs(const Launch& launch, int thread, int64_t line) const {
    const In x = p_.x.in(launch) + line * axis_.in * in_.inner;
    const auto out = [&](int64_t point) {
      const int64_t channel = channel_at(line / in_.outer, p_.in_channels, point);
      return Out{inputs_.at(launch) +
                 (channel * in_.outer + line % in_.outer) * axis_.tiles * in_.inner};
    };
    if (axis_index_ == 2) {
      const float* rows = deal_line(x, lines_.at(launch, thread));
      for (int64_t point = 0; point < axis_.points; ++point) {
        WeightedSum sum{.out = out(point), .length = axis_.tiles};
        for (int64_t i = 0; i < axis_.points; ++i) {
          sum.add(axis_.from_inputs[point][i],
                  {rows + i % tile_cells * line_pitch() + i / tile_cells});
        }
        routines_.weighted_sum(sum);
      }
      return;
    }
    for (int64_t tile = 0, count = 0; tile < axis_.tiles; tile += count) {
      // Tiles that lie wholly inside the input go together.
      const int64_t first = axis_.first_input + tile * tile_cells;
      const int64_t inside =
          first < 0 ? 0 : floor_div(axis_.in - first - axis_.points, tile_cells) + 1;
      count = std::clamp<int64_t>(inside, 1, axis_.tiles - tile);
      for (int64_t point = 0; point < axis_.points; ++point) {
        WeightedSum sum{.term_pitch = tile_cells * in_.inner,
                        .out = out(point) + tile * in_.inner,
                        .out_pitch = in_.inner,
                        .rows = count,
                        .length = in_.inner};
        for (int64_t i = std::max<int64_t>(-first, 0); i < std::min(axis_.points, axis_.in - first);
             ++i) {
          sum.add(axis_.from_inputs[point][i], x + (first + i) * in_.inner);
        }
        routines_.weighted_sum(sum);
      }
    }
  }

  /// Pads a line of the last axis, and gives row i the input i of every tile.
  const float* deal_line(In x, float* room) const {
    const int64_t length = tile_cells * (axis_.tiles + 1);
    const int64_t begin = std::max<int64_t>(-axis_.first_input, 0);
    const int64_t end = std::min(axis_.in - axis_.first_input, length);
    std::fill_n(room, length, 0.0F);
    if (begin < end) {
      routines_.convert(x + (axis_.first_input + begin), {room + begin}, end - begin);
    }
    float* rows = room + tile_cells * line_pitch();
    routines_.transpose({room}, tile_cells, axis_.tiles + 1, tile_cells, {rows}, line_pitch());
    return rows;
  }

  void transform_sums(const Launch& launch, int thread, int64_t line) const {
    const int64_t channel = line / out_.outer;
    const Out y = p_.y(launch) + line * axis_.out * out_.inner;
    float bias = 0;
    p_.read_bias(routines_, launch, channel % (p_.groups * p_.out_channels), 1, &bias);
    const auto** phases = phase_rows_.at<const float*>(launch, thread);
    for (int64_t i = 0; i < tile_outputs(); ++i) {
      // The outputs i, i + tile_outputs, ... have the same place in their tiles.
      const int64_t tile = (i - axis_.first_output) / tile_outputs();
      const int64_t place = (i - axis_.first_output) % tile_outputs();
      const int64_t count = ceil_div(axis_.out - i, tile_outputs());
      WeightedSum sum{.term_pitch = out_.inner,
                      .shift = bias,
                      .out = y + i * out_.inner,
                      .out_pitch = tile_outputs() * out_.inner,
                      .rows = count,
                      .length = out_.inner};
      if (axis_index_ == 2) {
        float* row = lines_.at(launch, thread) + i * line_pitch();
        sum = {.shift = bias, .out = {row}, .length = count};
        phases[i] = row;
      }
      for (int64_t point = 0; point < axis_.points; ++point) {
        const int64_t phase =
            channel_at(channel, p_.out_channels, point) * axis_.stride + place % axis_.stride;
        const int64_t row = (phase * out_.outer + line % out_.outer) * axis_.tiles + tile;
        sum.add(axis_.to_cells[place / axis_.stride][point], {sums_.at(launch) + row * out_.inner});
      }
      routines_.weighted_sum(sum);
    }
    if (axis_index_ == 2) routines_.interleave({phases, tile_outputs(), 0, y, 0, axis_.out});
    epilogue_.apply(launch, line * axis_.out * out_.inner, axis_.out * out_.inner);
  }

  ConvProblem p_;
  InPlaceEpilogue epilogue_;
  int axis_index_;
  WinogradAxis axis_;
  AroundAxis in_, out_, taps_;
  std::shared_ptr<PointWeights> constant_;
  std::unique_ptr<Kernel> inner_;
  int64_t weight_floats_ = 0;
  Area inputs_, weights_, raw_weights_, sums_, inner_scratch_, lines_, phase_rows_;
};

}  // namespace

KernelEntry conv_winograd_kernel() {
  return KernelEntry::of<WinogradConv>("conv_transpose.winograd", feature::reshapes);
}

}  // namespace kingpost::cpu
