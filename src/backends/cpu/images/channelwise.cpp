// The operators in which each channel keeps to itself: depthwise convolutions of both kinds,
// pooling and resizing. A vector holds neighbouring channels, so no tap or stride makes a lane
// idle.
#include <cmath>

#include "backends/cpu/conv/problem.h"
#include "backends/cpu/images/weights.h"
#include "backends/cpu/kernels.h"
#include "base/error.h"
#include "ops/primitives/resize.h"

namespace kingpost::cpu {
namespace {

bool fills_vectors(const ImageTask& p, const Cpu& cpu) {
  return 2 * p.groups >= cpu.routines.lanes;
}

/// Pieces whose inputs stay in L2, and that the threads can share evenly. Those that must be
/// transposed have long planes and few channels.
Dims channelwise_piece(const ImageTask& p, const Cpu& cpu) {
  const bool is_planar = !p.has_pixels_in_place() || p.output_strides.front()[channel_axis] > 1;
  const int64_t lanes = cpu.routines.lanes;
  const int64_t all = pixels_in(p.shape);
  int64_t spans = ceil_div(p.groups, is_planar ? 3 * lanes : 1024);
  if (all < 64 * cpu.threads()) spans = round_up(spans, cpu.threads());
  const int64_t channels = std::min(round_up(ceil_div(p.groups, spans), lanes), p.groups);
  const double spread =
      std::max(real(p.volume(&ConvAxis::in)) / real(p.volume(&ConvAxis::out)), 1.0);
  const double in_cache = real(cpu.caches.l2) / 4 / 8 / spread / real(channels);
  for (int64_t parts = ceil_div(all, std::llround(in_cache) + 1);; ++parts) {
    Dims piece = sizes_with_pixels(p.shape, ceil_div(all, parts));
    piece[channel_axis] = channels;
    const int64_t count = Cuts(whole_box(p.shape), piece).count();
    if (count % cpu.threads() == 0 || count > 8 * cpu.threads() || pixels_in(piece) < 16) {
      return piece;
    }
  }
}

double channelwise_cycles(const ImageTask& p, const Cpu& cpu) {
  return (real(p.volume(&ConvAxis::taps)) + 6) / real(cpu.routines.lanes);
}

class Depthwise final : public WeightedKernel {
 public:
  static Fit fit(const Task& task, const Cpu& cpu) {
    const std::optional<ImageTask> p = convolution_in(task);
    if (!p || !p->is_depthwise() || !fills_vectors(*p, cpu)) return Fit::none;
    // Between planes, a transposed one does better by its phases than through two transposes.
    // So does any by its planes, if its channels are too few for a vector.
    const bool has_few_planes = !p->transposed && p->groups < cpu.routines.lanes &&
                                !p->has_pixels_in_place() && p->only_maps() &&
                                p->output_strides.front()[4] == 1;
    return fit_if(can_follow(*p, cpu, cpu.routines.lanes),
                  !ConvProblem::matches(task) && !has_few_planes);
  }

  Depthwise(const Task& task, Cpu& cpu)
      : WeightedKernel(task, cpu), pitch_(round_up(p_.groups, routines_.lanes)), windows_(p_) {
    const Dims piece = channelwise_piece(p_, cpu);
    lists_ = thread_areas(windows_.words_for(pixels_in(piece)));
    prepare(task, {piece, routines_.lanes, channelwise_cycles(p_, cpu), p_.has_pixels_in_place()},
            {"depthwise", checked_mul(taps_, pitch_), ceil_div(p_.groups, packed_together),
             checked_mul(2 * packed_together, taps_)});
  }

  std::string describe() const override { return describe_boxes(); }

  void load() override {
    WeightedKernel::load();
    windows_.load();
  }

 private:
  static constexpr int64_t packed_together = 64;

  /// The weights are [tap][channel].
  void pack(int64_t block, const Reader& read, float* raw, float* packed) const override {
    const int64_t first = block * packed_together;
    const int64_t count = std::min(packed_together, p_.groups - first);
    read(first * taps_, count * taps_, raw);
    routines_.transpose({raw}, taps_, count, taps_, {packed + first}, pitch_);
    for (int64_t tap = 0; tap < taps_ && first + count == p_.groups; ++tap) {
      std::fill(packed + tap * pitch_ + p_.groups, packed + (tap + 1) * pitch_, 0.0F);
    }
  }

  void compute(const Worker& worker, const Box& piece, const Destination& to) override {
    const Range channels = piece.along(channel_axis);
    const Pixels x = read(worker, inputs_of(p_, piece));
    const float* bias = bias_of(worker, channels);
    for (const WindowList::Kind& kind :
         windows_.list(piece, x, to.steps, lists_.at(worker.launch, worker.thread))) {
      Windows w = kind.windows;
      for (Windows::Loop& taps : w.taps) taps.b *= pitch_;
      w.a += channels.begin;
      w.b = weights(worker.launch) + kind.first_tap * pitch_ + channels.begin;
      w.columns = channels.size();
      w.bias = bias;
      routines_.windows.depthwise(w, to.sink);
    }
  }

  int64_t pitch_;
  WindowList windows_;
  Area lists_;
};

class Pool final : public BoxKernel {
 public:
  static Fit fit(const Task& task, const Cpu& cpu) {
    if (task.main<PoolOp>() == nullptr || task.after) return Fit::none;
    const std::optional<ImageTask> p = ImageTask::from(task);
    // A longer window is a reduction, whose error does not grow with its length.
    constexpr int64_t most_taps = 1024;
    // The alternative is a general reduction, which even a quarter of a vector beats.
    return fit_if(p && 4 * p->groups >= cpu.routines.lanes &&
                  can_follow(*p, cpu, cpu.routines.lanes) &&
                  std::ranges::all_of(p->axes, [](auto& axis) { return axis.taps <= most_taps; }) &&
                  p->volume(&ConvAxis::taps) <= most_taps);
  }

  Pool(const Task& task, Cpu& cpu)
      : BoxKernel(task, cpu),
        averages_(task.main<PoolOp>()->averages()),
        windows_(p_, averages_ ? std::optional(counted(task)) : std::nullopt) {
    const Dims piece = channelwise_piece(p_, cpu);
    lists_ = thread_areas(windows_.words_for(pixels_in(piece)));
    prepare(task, {piece, routines_.lanes, channelwise_cycles(p_, cpu), p_.has_pixels_in_place()});
  }

  std::string describe() const override { return describe_boxes(); }
  void load() override { windows_.load(); }

 private:
  static std::array<Range, 3> counted(const Task& task) { return task.main<PoolOp>()->counted(); }

  void compute(const Worker& worker, const Box& piece, const Destination& to) override {
    pool_box(routines_, averages_, windows_, piece, read(worker, inputs_of(p_, piece)), to,
             lists_.at(worker.launch, worker.thread));
  }

  bool averages_;
  WindowList windows_;
  Area lists_;
};

/// Linear, along the last two axes.
class Resize final : public BoxKernel {
 public:
  static Fit fit(const Task& task, const Cpu& cpu) {
    const auto* op = task.main<ResizeOp>();
    const std::optional<ImageTask> p = op != nullptr ? ImageTask::from(task) : std::nullopt;
    return fit_if(p && p->only_maps() && fills_vectors(*p, cpu) &&
                  p->axes[0].in == p->axes[0].out && op->sampling(2).is_linear());
  }

  Resize(const Task& task, Cpu& cpu)
      : BoxKernel(task, cpu),
        samplings_{task.main<ResizeOp>()->sampling(1), task.main<ResizeOp>()->sampling(2)} {
    // So many taps and such a stride read at least as many inputs as any piece does.
    for (ConvAxis& axis : std::span(p_.axes).last(2)) {
      axis.stride = ceil_div(axis.in, std::max<int64_t>(axis.out - 1, 1));
      axis.taps = 3;
    }
    prepare(task, {channelwise_piece(p_, cpu), routines_.lanes, channelwise_cycles(p_, cpu),
                   p_.has_pixels_in_place()});
  }

  std::string describe() const override { return describe_boxes(); }

  void load() override {
    for (int i = 0; i < 2; ++i) {
      for (int64_t output = 0; output < p_.axes[1 + i].out; ++output) {
        samples_[i].push_back(samplings_[i].at(output));
      }
    }
  }

 private:
  void compute(const Worker& worker, const Box& piece, const Destination& to) override {
    Box inputs = piece;
    for (int i = 0; i < 2; ++i) {
      inputs.begin[3 + i] = samples_[i][piece.begin[3 + i]].first;
      inputs.end[3 + i] = samples_[i][piece.end[3 + i] - 1].second + 1;
    }
    const Pixels x = read(worker, inputs);
    const Dims one_row{1, piece.size(channel_axis), 1, 1, piece.size(4)};
    const Cuts rows(piece, one_row);
    for (int64_t index = 0; index < rows.count(); ++index) {
      Box row = rows.at(index);
      const int64_t pixel = row.offset(to.steps) - piece.offset(to.steps);
      const Sampling::Sample down = samples_[0][std::exchange(row.begin[3], 0)];
      row.begin[4] = 0;
      const float* plane = x.data + (x.offset + row.offset(x.strides));
      const float* upper = plane + down.first * x.strides[3];
      const float* lower = plane + down.second * x.strides[3];
      for (int64_t i = 0; i < piece.size(4); ++i) {
        const auto [first, second, weight] = samples_[1][piece.begin[4] + i];
        const int64_t left = first * x.strides[4];
        const int64_t right = second * x.strides[4];
        const std::array corners{upper + left, upper + right, lower + left, lower + right};
        const std::array weights{(1 - down.weight) * (1 - weight), (1 - down.weight) * weight,
                                 down.weight * (1 - weight), down.weight * weight};
        routines_.windows.blend(corners.data(), weights.data(), piece.size(channel_axis), to.sink,
                                pixel + i);
      }
    }
  }

  std::array<Sampling, 2> samplings_;
  std::array<std::vector<Sampling::Sample>, 2> samples_;
};

}  // namespace

KernelEntry conv_depthwise_kernel() {
  return KernelEntry::of<Depthwise>("conv.depthwise", ImageTask::features);
}
KernelEntry pool_kernel() { return KernelEntry::of<Pool>("pool", ImageTask::features); }
KernelEntry resize_kernel() { return KernelEntry::of<Resize>("resize", ImageTask::features); }

}  // namespace kingpost::cpu
