// ConvTranspose to very few channels, as in a decoder's last layer, by one product and a gather:
//
//     patches[channel][tap][pixel] = sum over c of w[c][channel][tap] * x[c][pixel]
//
// The rows of a tile are taps, so it is full even for one output channel, and the input is read
// once, without padding. Each phase of the output (see phases.h) is then a sum of shifted planes of
// patches.
#include "backends/cpu/conv/phase_plan.h"
#include "backends/cpu/conv/scatter_plan.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/packing.h"
#include "base/error.h"

namespace kingpost::cpu {
namespace {

/// The taps that reach each phase of an axis.
struct AxisTaps {
  struct Tap {
    int64_t index;
    int64_t shift;  ///< It reads the input at the cell less this.
  };

  explicit AxisTaps(const ConvAxis& axis) : by_phase(axis.stride) {
    const AxisPhases phases(axis, false);
    cells = phases.cells;
    for (int64_t tap = 0; tap < axis.taps; ++tap) {
      const AxisPhases::Place& place = phases.tap_places[tap];
      by_phase[place.family].push_back({tap, phases.families[place.family].shifts[place.shift]});
    }
  }

  int64_t cells = 0;
  std::vector<std::vector<Tap>> by_phase;
};

class ConvByGather final : public CpuKernel {
 public:
  static Fit fit(const Task& task, const Cpu& cpu) {
    if (!ConvProblem::matches(task)) return Fit::none;
    const ConvProblem p(task);
    const double rows = real(p.out_channels) * real(p.taps);
    if (rows > most_rows || p.in_channels == 0 || p.in_pixels == 0 || !PhasePlan::is_feasible(p)) {
      return Fit::none;
    }
    const double panels =
        real(p.batch * p.groups) * real(ceil_div(p.in_pixels, cpu.routines.tile_columns));
    // The patches should take little more memory than the input does.
    const bool wins = rows <= 2 * real(p.in_channels) &&
                      product_cycles(p, cpu) * std::max(real(cpu.threads()) / panels, 1.0) +
                              gather_cycles(p, cpu) <
                          std::min(PhasePlan(p, cpu).cycles, ScatterPlan(p, cpu).cycles);
    return wins ? Fit::good : Fit::poor;
  }

  ConvByGather(const Task& task, Cpu& cpu)
      : CpuKernel(cpu),
        p_(task),
        epilogue_(routines_, task),
        axes_{AxisTaps(p_.axes[0]), AxisTaps(p_.axes[1]), AxisTaps(p_.axes[2])},
        rows_(p_.out_channels * p_.taps),
        group_floats_(round_up(rows_, routines_.tile_rows) * p_.in_channels),
        patch_pitch_(odd_lines(p_.in_pixels)),
        sums_pitch_(round_up(axes_[2].cells, routines_.lanes)),
        product_cycles_(product_cycles(p_, cpu)),
        gather_cycles_(gather_cycles(p_, cpu)) {
    const int64_t panel_floats = routines_.tile_columns * p_.in_channels;
    const int64_t panels = ceil_div(p_.in_pixels, routines_.tile_columns);
    const int64_t busy_chunks =
        ceil_div(cpu.items_for(product_cycles_, 1 << 20), p_.batch * p_.groups);
    chunks_ = std::clamp(ceil_div(panels * panel_floats, cpu.caches.l2 / 4 / 4),
                         std::min(busy_chunks, panels), panels);

    const int64_t row_floats = p_.axes[2].stride * sums_pitch_;
    const int64_t busy_bands =
        ceil_div(cpu.items_for(gather_cycles_, 1 << 20), std::max<int64_t>(planes(), 1));
    const int64_t cell_rows = axes_[1].cells;
    bands_ = std::min(std::max(ceil_div(cell_rows * row_floats, cpu.caches.l1 / 2 / 4), busy_bands),
                      cell_rows);
    plane_floats_ =
        ceil_div(cell_rows, std::max<int64_t>(bands_, 1)) * sums_pitch_ + routines_.lanes;

    packed_ = shared_area(p_.constant_weights ? 0 : p_.groups * group_floats_);
    patches_ = shared_area(checked_mul(p_.batch * p_.groups * rows_, patch_pitch_));
    panels_ = thread_areas(ceil_div(panels, chunks_) * panel_floats);
    sums_ = thread_areas(p_.axes[2].stride * plane_floats_);
    phase_rows_ = thread_areas(2 * p_.axes[2].stride);
  }

  std::string describe() const override {
    return fmt::format("{} rows of patches, pixels in {} chunks, planes in {} bands", rows_,
                       chunks_, bands_);
  }

  bool packs(int operand) const override { return operand == p_.w.operand && p_.constant_weights; }
  int64_t packed_bytes() const override {
    return p_.constant_weights ? p_.groups * group_floats_ * 4 : 0;
  }

  void load() override {
    if (!p_.constant_weights) return;
    const std::string layout = fmt::format("gather {} {} {}", p_.groups, p_.in_channels, rows_);
    constant_ = cpu_.constants.get(p_.constant_weights, layout, [&] {
      auto buffer = cpu_.weight_buffer(packed_bytes());
      pack(nullptr, pointer<float>(buffer->address()));
      return buffer;
    });
  }

  void enqueue(const Launch& launch) override {
    if (!constant_) pack(&launch, packed_.at(launch));
    const float* weights = constant_ ? pointer<float>(constant_->address()) : packed_.at(launch);
    const int64_t chunks = p_.batch * p_.groups * chunks_;
    for_each_line(chunks, static_cast<int64_t>(product_cycles_ / real(chunks)),
                  [&](int64_t chunk, int thread) { multiply(launch, thread, chunk, weights); });
    const int64_t bands = planes() * bands_;
    for_each_line(bands, static_cast<int64_t>(gather_cycles_ / real(bands)),
                  [&](int64_t band, int thread) { gather(launch, thread, band); });
  }

 private:
  static constexpr int64_t most_rows = 256;

  // These are in cycles of a core that does two multiply-adds a cycle.
  static double product_cycles(const ConvProblem& p, const Cpu& cpu) {
    const int64_t rows = round_up(p.out_channels * p.taps, cpu.routines.tile_rows / 2);
    const double vectors =
        real(p.batch * p.groups) * real(ceil_div(p.in_pixels, cpu.routines.lanes));
    return vectors * (real(p.in_channels) * (real(rows) / 2 + 2.5) + 3 * real(rows));
  }
  static double gather_cycles(const ConvProblem& p, const Cpu& cpu) {
    const auto rows = [&](int64_t ConvAxis::*size) {
      const double vectors = real(ceil_div(p.axes[2].*size, cpu.routines.lanes));
      return real(p.axes[0].*size) * (real(p.axes[1].*size) * (3 * vectors + 4) + 50);
    };
    const double images = real(p.batch * p.groups * p.out_channels);
    return images * (real(p.taps) * rows(&ConvAxis::in) + rows(&ConvAxis::out)) + 4000;
  }

  int64_t planes() const { return p_.batch * p_.groups * p_.out_channels * p_.axes[0].out; }

  void pack(const Launch* launch, float* packed) const {
    const int64_t width = routines_.tile_rows;
    std::array<float, 2 * most_rows> raw;
    for (int64_t group = 0; group < p_.groups; ++group) {
      for (int64_t channel = 0; channel < p_.in_channels; ++channel) {
        p_.read_weights(routines_, launch, group, channel, {0, p_.out_channels}, raw.data());
        routines_.deal_rows({raw.data()}, 0, 1, rows_, width,
                            packed + group * group_floats_ + channel * width,
                            width * p_.in_channels);
      }
    }
  }

  void multiply(const Launch& launch, int thread, int64_t chunk, const float* weights) const {
    const int64_t image = chunk / chunks_;
    const int64_t width = routines_.tile_columns;
    const Range pixels = even_part(p_.in_pixels, chunks_, chunk % chunks_, width);
    const In x = p_.x.in(launch) + (image * p_.in_channels * p_.in_pixels + pixels.begin);
    float* panels = panels_.at(launch, thread);
    pack_groups(routines_, {x, 1, p_.in_pixels}, pixels.size(), p_.in_channels, width, panels,
                width * p_.in_channels);
    routines_.multiply({.rows = rows_,
                        .columns = round_up(pixels.size(), routines_.lanes),
                        .depth = p_.in_channels,
                        .a = weights + image % p_.groups * group_floats_,
                        .a_strip = routines_.tile_rows * p_.in_channels,
                        .b = panels,
                        .b_panel = width * p_.in_channels,
                        .c = patches_.at(launch) + image * rows_ * patch_pitch_ + pixels.begin,
                        .c_pitch = patch_pitch_});
  }

  /// Writes the outputs of some rows of cells, in one plane of one channel.
  void gather(const Launch& launch, int thread, int64_t band) const {
    const auto& [depth, height, width] = p_.axes;
    const int64_t plane = band / bands_;
    const int64_t channel = plane / depth.out;
    const int64_t layer = plane % depth.out;
    const Range cells = even_part(axes_[1].cells, bands_, band % bands_);
    float bias = 0;
    p_.read_bias(routines_, launch, channel % (p_.groups * p_.out_channels), 1, &bias);
    float* sums = sums_.at(launch, thread);
    const auto** phases = phase_rows_.at<const float*>(launch, thread);
    for (int64_t phase = 0; phase < width.stride; ++phase) {
      phases[phase] = sums + phase * plane_floats_;
    }

    for (int64_t high = 0; high < height.stride; ++high) {
      const Range rows{cells.begin,
                       std::min(cells.end, ceil_div(height.out - high, height.stride))};
      if (rows.size() <= 0) break;
      std::fill_n(sums, width.stride * plane_floats_, bias);
      for (const AxisTaps::Tap& back : axes_[0].by_phase[layer % depth.stride]) {
        const int64_t source = layer / depth.stride - back.shift;
        if (source < 0 || source >= depth.in) continue;
        for (const AxisTaps::Tap& up : axes_[1].by_phase[high]) {
          const int64_t tap = (back.index * height.taps + up.index) * width.taps;
          const Range inputs = clipped({rows.begin - up.shift, rows.end - up.shift}, height.in);
          if (inputs.size() == 0) continue;
          add_taps(patches_.at(launch) + (channel * p_.taps + tap) * patch_pitch_ +
                       (source * height.in + inputs.begin) * width.in,
                   inputs.size(), sums + (inputs.begin + up.shift - rows.begin) * sums_pitch_);
        }
      }
      const int64_t row = plane * height.out + rows.begin * height.stride + high;
      routines_.interleave({phases, width.stride, sums_pitch_, p_.y(launch) + row * width.out,
                            height.stride * width.out, width.out, rows.size()});
    }
    const Range done =
        clipped({cells.begin * height.stride, cells.end * height.stride}, height.out);
    epilogue_.apply(launch, (plane * height.out + done.begin) * width.out, done.size() * width.out);
  }

  /// Adds some rows of patches, for each tap along the width.
  void add_taps(const float* patches, int64_t rows, float* sums) const {
    const ConvAxis& width = p_.axes[2];
    for (int64_t phase = 0; phase < width.stride; ++phase) {
      for (const AxisTaps::Tap& left : axes_[2].by_phase[phase]) {
        const Range inputs = clipped({-left.shift, axes_[2].cells - left.shift}, width.in);
        if (inputs.size() == 0) continue;
        routines_.add_rows(patches + left.index * patch_pitch_ + inputs.begin, width.in, rows,
                           inputs.size(), sums + phase * plane_floats_ + inputs.begin + left.shift,
                           sums_pitch_);
      }
    }
  }

  ConvProblem p_;
  InPlaceEpilogue epilogue_;
  std::array<AxisTaps, 3> axes_;
  int64_t rows_, group_floats_, patch_pitch_, sums_pitch_;
  double product_cycles_, gather_cycles_;
  int64_t chunks_ = 1;  ///< Of one image's pixels.
  int64_t bands_ = 1;   ///< Of one plane's rows of cells.
  int64_t plane_floats_ = 0;
  Area packed_, patches_, panels_, sums_, phase_rows_;
  std::shared_ptr<const Buffer> constant_;
};

}  // namespace

KernelEntry conv_gather_kernel() {
  return KernelEntry::of<ConvByGather>("conv_transpose.gather", feature::reshapes);
}

}  // namespace kingpost::cpu
