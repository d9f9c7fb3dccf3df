// Either convolution, with output pixels as the rows of the register tile and output channels as
// its columns.
//
// The weights are [group][block of outputs][chunk of inputs][tap][input][output], whatever the size
// of the image. A chunk stays in cache while a piece's pixels go by, and those tiles fetch the
// next.
#include "backends/cpu/conv/phase_plan.h"
#include "backends/cpu/conv/scatter_plan.h"
#include "backends/cpu/images/pixel_pieces.h"
#include "backends/cpu/images/weights.h"
#include "backends/cpu/kernels.h"
#include "base/error.h"

namespace kingpost::cpu {
namespace {

class ConvByPixels final : public WeightedKernel {
 public:
  static Fit fit(const Task& task, const Cpu& cpu) {
    const std::optional<ImageTask> p = convolution_in(task);
    if (!p) return Fit::none;
    const bool fills_tiles = 2 * p->out_channels > cpu.routines.lanes;
    if (p->transposed && (!fills_tiles || std::ranges::any_of(p->axes, has_many_kinds))) {
      return Fit::none;
    }
    if (!p->only_maps() && !(fills_tiles && can_follow(*p, cpu, pixel_channel_unit(*p, cpu)))) {
      return Fit::none;
    }
    return fit_if(true,
                  fills_tiles && (!ConvProblem::matches(task) || beats_phases(task, *p, cpu)));
  }

  ConvByPixels(const Task& task, Cpu& cpu)
      : WeightedKernel(task, cpu), blocks_(p_.out_channels, routines_), windows_(p_) {
    const int64_t chunk_floats = choose(task, "l2_sixteenths", 4, {1, 2, 6}) * cpu.caches.l2 / 64;
    const int64_t depth = std::max<int64_t>(p_.in_channels, 1);
    chunk_ = ceil_div(depth,
                      ceil_div(depth, std::max<int64_t>(chunk_floats / taps_ / blocks_.width, 1)));
    if (chunk_ > 16) chunk_ = round_up(chunk_, 16);
    chunks_ = ceil_div(depth, chunk_);
    group_floats_ =
        checked_mul(checked_mul(taps_, p_.in_channels), round_up(p_.out_channels, routines_.lanes));
    const Plan plan = make_plan(task);
    copies_weights_ =
        choose(task, "copies_weights", gains_by_copying(plan.piece) ? 1 : 0, {0, 1}) != 0;
    // Packing a chunk twice in cache costs less than a trip through memory.
    const bool on_demand =
        has_live_weights() && !weights_stay() && pixels_in(p_.shape) <= 2 * pixels_in(plan.piece);
    const int64_t copied = weights_stay() ? all_floats() : taps_ * chunk_ * blocks_.width;
    own_weights_ = thread_areas(copies_weights_ || on_demand ? copied : 0);
    seen_chunks_ = thread_areas(weights_stay() ? all_chunks() : 0);
    lists_ = thread_areas(windows_.words_for(pixels_in(plan.piece)));
    prepare(task, plan,
            {fmt::format("pixels {} {}", blocks_.width, chunk_), all_floats(), all_chunks(),
             gather_floats(chunk_, blocks_.width), on_demand});
  }

  std::string describe() const override {
    return fmt::format("{} x {} tiles, {} deep, in {}", routines_.windows.tile_rows(blocks_.width),
                       blocks_.width, chunk_, describe_boxes());
  }

  void load() override {
    WeightedKernel::load();
    windows_.load();
  }

 private:
  /// Of channels that follow each other, for a tile's loop over them to repay its start.
  static constexpr int64_t least_run = 16;

  static bool has_many_kinds(const ConvAxis& axis) { return std::max(axis.stride, axis.taps) > 64; }

  /// For a transposed convolution between planes, which has other kernels.
  static bool beats_phases(const Task& task, const ImageTask& p, const Cpu& cpu) {
    const ConvProblem problem(task);
    // With few inputs a tile's steps are listed, which the estimate does not count.
    if (p.in_channels < least_run || p.out_channels < 2 * cpu.routines.lanes) return false;
    if (!PhasePlan::is_feasible(problem)) return false;
    const double others =
        std::min(PhasePlan(problem, cpu).cycles, ScatterPlan(problem, cpu).cycles);
    // Their estimates are the more hopeful ones.
    return pixel_pieces(p, cpu, false).front().cycles * real(cpu.threads()) < 1.25 * others;
  }

  Plan make_plan(const Task& task) {
    // More planes than this, read where they lie, often compete for the same sets of L1.
    const bool has_few_channels = p_.x.dtype == DType::f32 && p_.groups * p_.in_channels <= 4;
    const bool in_place = p_.has_pixels_in_place() || has_few_channels;
    const std::vector<PixelPiece> pieces = pixel_pieces(p_, cpu_, in_place);
    std::vector<int64_t> ranks;
    for (const int64_t rank : {1, 2, 3, 5, 8, 13}) {
      if (rank < std::ssize(pieces)) ranks.push_back(rank);
    }
    return {.piece = pieces[choose(task, "piece_rank", 0, ranks)].sizes,
            .channel_unit = pixel_channel_unit(p_, cpu_),
            .cycles_each = (mean_depth(p_) + 8) / real(2 * routines_.lanes),
            .reads_in_place = in_place,
            .looks_ahead = true};
  }

  int64_t all_floats() const { return checked_mul(p_.groups, group_floats_); }
  int64_t all_chunks() const { return p_.groups * blocks_.count * chunks_; }
  /// Whether they are so few that they last in L2.
  bool weights_stay() const { return all_floats() <= cpu_.caches.l2 / 8; }

  /// On Intel's servers, lines that two cores keep reading do not last in L2. A copy of its own
  /// repays a thread if enough pixels use it.
  bool gains_by_copying(const Dims& piece) const {
    const int64_t all = pixels_in(p_.shape);
    const int64_t served = weights_stay() ? all / cpu_.threads() : pixels_in(piece);
    return cpu_.threads() > 1 && pixels_in(piece) < all && served >= 280 &&
           group_floats_ * 4 > cpu_.caches.l1 / 2;
  }

  struct Chunk {
    int64_t group;
    Range inputs, outputs;  ///< Within the group.
    int64_t width;          ///< The outputs, with their padding.
    Range floats;           ///< Among the packed weights.
  };

  Chunk chunk_at(int64_t index) const {
    const int64_t group = index / chunks_ / blocks_.count;
    const int64_t first = index % chunks_ * chunk_;
    const Range inputs{first, std::min(first + chunk_, p_.in_channels)};
    const Range outputs = blocks_.at(index / chunks_ % blocks_.count);
    const int64_t width = round_up(outputs.size(), routines_.lanes);
    const int64_t place =
        group * group_floats_ + (outputs.begin * p_.in_channels + first * width) * taps_;
    return {group, inputs, outputs, width, {place, place + taps_ * inputs.size() * width}};
  }

  void pack(int64_t index, const Reader& read, float* raw, float* packed) const override {
    const Chunk chunk = chunk_at(index);
    gather(read, chunk.group, chunk.inputs, chunk.outputs, chunk.width, raw,
           packed + chunk.floats.begin);
  }

  /// Whether the thread has used a chunk that stays in its L2, in this run.
  bool has_seen(const Worker& worker, int64_t index) const {
    return weights_stay() && seen_chunks_.at<int>(worker.launch, worker.thread)[index] != 0;
  }

  const float* weights_for(const Worker& worker, int64_t index, const Chunk& chunk) const {
    if (packs_on_demand()) {
      float* own = own_weights_.at(worker.launch, worker.thread);
      gather(live_reader(worker.launch), chunk.group, chunk.inputs, chunk.outputs, chunk.width,
             raw_of(worker), own);
      return own;
    }
    const Range floats = chunk.floats;
    const bool is_new = !has_seen(worker, index);
    if (weights_stay()) seen_chunks_.at<int>(worker.launch, worker.thread)[index] = 1;
    const float* shared = weights(worker.launch) + floats.begin;
    if (!copies_weights_) return shared;
    float* own =
        own_weights_.at(worker.launch, worker.thread) + (weights_stay() ? floats.begin : 0);
    if (is_new) std::copy_n(shared, floats.size(), own);
    return own;
  }

  /// What to prefetch for a chunk.
  Region wanted_for(const Worker& worker, int64_t index) const {
    const Chunk chunk = chunk_at(index);
    if (packs_on_demand()) {
      const int64_t stride = p_.in_channels * taps_;
      const int64_t row = chunk.group * p_.out_channels + chunk.outputs.begin;
      const In rows = live_reader(worker.launch).live + row * stride;
      const bool is_one_run = chunks_ == 1 && !p_.transposed;
      return {rows.data, 1,
              is_one_run ? chunk.outputs.size() * stride * element_size(rows.dtype) : 0};
    }
    const Range wanted = has_seen(worker, index) ? Range{} : chunk.floats;
    return {weights(worker.launch) + wanted.begin, 1, 4 * wanted.size()};
  }

  void compute(const Worker& worker, const Box& piece, const Destination& to) override {
    const Range channels = piece.along(channel_axis);
    const Pixels x = read(worker, inputs_of(p_, piece));
    const auto kinds = windows_.list(piece, x, to.steps, lists_.at(worker.launch, worker.thread));
    const float* bias = bias_of(worker, channels);
    if (weights_stay() && pieces_done(worker) == 0) {
      std::fill_n(seen_chunks_.at<int>(worker.launch, worker.thread), all_chunks(), 0);
    }
    const auto block_of = [&](int64_t channel) {
      return channel / p_.out_channels * blocks_.count + channel % p_.out_channels / blocks_.width;
    };
    const Range blocks{block_of(channels.begin), block_of(channels.end - 1) + 1};
    double steps = 0;
    for (const auto& kind : kinds) steps += real(steps_of(kind, blocks_.width, p_.in_channels));
    worker.ahead.pace(steps * real(blocks.size()));

    for (int64_t index = blocks.begin * chunks_; index < blocks.end * chunks_; ++index) {
      const Chunk chunk = chunk_at(index);
      const int64_t column = chunk.group * p_.out_channels + chunk.outputs.begin - channels.begin;
      const int64_t step = x.strides[channel_axis];
      const Windows windows{
          .a = x.data + (chunk.group * p_.in_channels + chunk.inputs.begin) * step,
          .b = weights_for(worker, index, chunk),
          .columns = chunk.outputs.size(),
          .bias = chunk.inputs.end == p_.in_channels ? bias + column : nullptr,
          .depth = {chunk.inputs.size(), step, chunk.width},
          .continues = chunk.inputs.begin != 0};
      PixelSink sink = to.sink.from(column);
      if (chunk.inputs.end < p_.in_channels) sink.finishing = {};
      multiply(kinds, wanted_for(worker, (index + 1) % all_chunks()), windows, sink, worker.ahead);
    }
  }

  int64_t steps_of(const WindowList::Kind& kind, int64_t columns, int64_t depth) const {
    return ceil_div(kind.windows.row_count, routines_.windows.tile_rows(columns)) * kind.taps() *
           depth;
  }

  /// One chunk, for every kind of pixel.
  void multiply(std::span<const WindowList::Kind> kinds, const Region& next_weights,
                const Windows& chunk, const PixelSink& sink, Lookahead& ahead) const {
    const int64_t tap_floats = chunk.depth.count * chunk.depth.b;
    int64_t all_steps = 1;
    for (const auto& kind : kinds) all_steps += steps_of(kind, chunk.columns, chunk.depth.count);
    Windows w = chunk;
    w.ahead = next_weights.data;
    w.ahead_step = std::min(ceil_div(next_weights.bytes, all_steps), cache_line);
    std::array<Windows::Step, 1024> list;  // NOLINT(*-member-init)
    for (const WindowList::Kind& kind : kinds) {
      w.rows = kind.windows.rows;
      w.row_count = kind.windows.row_count;
      w.b = chunk.b + kind.first_tap * tap_floats;
      w.depth = chunk.depth;
      for (int i = 0; i < 3; ++i) {
        w.taps[i] = kind.windows.taps[i];
        w.taps[i].b *= tap_floats;
      }
      lengthen_loop(w, list);
      const int64_t steps = steps_of(kind, chunk.columns, chunk.depth.count);
      w.lines = ahead.take(steps);
      routines_.windows.multiply(w, sink);
      w.ahead = static_cast<const char*>(w.ahead) + steps * w.ahead_step;
    }
  }

  /// Joins the taps along a row to the channels if they follow on, or else lists a few steps.
  static void lengthen_loop(Windows& w, std::span<Windows::Step> list) {
    auto& [z, y, x] = w.taps;
    if (x.a == w.depth.count * w.depth.a && x.b == w.depth.count * w.depth.b) {
      w.depth.count *= std::exchange(x.count, 1);
    }
    w.steps = nullptr;
    w.step_count = 0;
    const int64_t taps = z.count * y.count * x.count;
    if (w.depth.a == 1 && (w.depth.count >= least_run || taps == 1)) return;
    if (taps * w.depth.count > std::ssize(list)) {
      if (x.count > w.depth.count) std::swap(x, w.depth);
      return;
    }
    w.steps = list.data();
    for (int64_t i = 0; i < z.count; ++i) {
      for (int64_t j = 0; j < y.count; ++j) {
        for (int64_t k = 0; k < x.count; ++k) {
          for (int64_t c = 0; c < w.depth.count; ++c) {
            list[w.step_count++] = {i * z.a + j * y.a + k * x.a + c * w.depth.a,
                                    i * z.b + j * y.b + k * x.b + c * w.depth.b};
          }
        }
      }
    }
  }

  ChannelBlocks blocks_;
  WindowList windows_;
  int64_t chunk_ = 1;
  int64_t chunks_ = 1;
  int64_t group_floats_ = 0;
  bool copies_weights_ = false;
  Area lists_, own_weights_, seen_chunks_;
};

}  // namespace

KernelEntry conv_pixels_kernel() {
  return KernelEntry::of<ConvByPixels>("conv.pixels", ImageTask::features);
}

}  // namespace kingpost::cpu
