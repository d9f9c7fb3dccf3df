// ConvTranspose with output pixels as the rows of a tile, and output channels as its columns.
//
// Pixels that are reached by the same taps are of one kind, and share tiles wherever they lie in
// the batch. So nothing is padded, and no product is computed only to be cropped. That wins where
// much of an image is border. The input is transposed first, so that a pixel's channels follow each
// other, and the sums are transposed into the output.
#include <map>

#include "backends/cpu/conv/phase_plan.h"
#include "backends/cpu/conv/pixel_plan.h"
#include "backends/cpu/conv/scatter_plan.h"
#include "backends/cpu/kernels.h"
#include "base/error.h"

namespace kingpost::cpu {
namespace {

class ConvByPixel final : public CpuKernel {
 public:
  static Fit fit(const Task& task, const Cpu& cpu) {
    if (!ConvProblem::matches(task)) return Fit::none;
    const ConvProblem p(task);
    if (!PixelPlan::is_feasible(p, cpu.routines) || !PhasePlan::is_feasible(p)) return Fit::none;
    const double others = std::min(PhasePlan(p, cpu).cycles, ScatterPlan(p, cpu).cycles);
    // Their estimates are the more hopeful ones.
    return PixelPlan(p, cpu).cycles < 1.1 * others ? Fit::good : Fit::poor;
  }

  ConvByPixel(const Task& task, Cpu& cpu)
      : CpuKernel(cpu),
        p_(task),
        plan_(p_, cpu),
        inputs_(shared_areas(p_.batch * p_.in_pixels * p_.in_channels, p_.groups)),
        packed_(shared_area(p_.constant_weights ? 0 : all_blocks() * block_floats())),
        raw_weights_(thread_areas(p_.constant_weights ? 0 : raw_floats())),
        sums_(thread_areas(pixels_of(0).size() * routines_.tile_columns)),
        biases_(thread_areas(routines_.tile_columns)) {}

  std::string describe() const override {
    return fmt::format("{} blocks of channels, pixels in {} parts, the depth in {} chunks",
                       plan_.blocks, plan_.parts, plan_.chunks);
  }

  bool packs(int operand) const override { return operand == p_.w.operand && p_.constant_weights; }
  int64_t packed_bytes() const override {
    return p_.constant_weights ? checked_mul(all_blocks(), block_floats() * 4) : 0;
  }

  void load() override {
    for (int64_t part = 0; part < plan_.parts; ++part) parts_.push_back(sort_pixels(part));
    if (!p_.constant_weights) return;
    const std::string layout =
        fmt::format("pixels {} {} {} {}", p_.groups, p_.in_channels, p_.out_channels, p_.taps);
    constant_ = cpu_.constants.get(p_.constant_weights, layout, [&] {
      auto buffer = std::make_unique<HostBuffer>(packed_bytes());
      for_each(all_blocks(), [&](int64_t block, int) {
        const AlignedMemory raw(raw_floats() * 4);
        pack_block(nullptr, block, raw.as<float>(), pointer<float>(buffer->address()));
      });
      return buffer;
    });
  }

  void enqueue(const Launch& launch) override {
    const bool threaded = cpu_.items_for(plan_.cycles, 2) > 1;
    for_each(threaded, constant_ ? 0 : all_blocks(), [&](int64_t block, int thread) {
      pack_block(&launch, block, raw_weights_.at(launch, thread), packed_.at(launch));
    });
    const int64_t pieces = ceil_div(p_.in_pixels, transposed_pixels);
    for_each_line(p_.batch * p_.groups * pieces, transposed_pixels * p_.in_channels / 2,
                  [&](int64_t piece, int) {
                    transpose_input(launch, piece / pieces,
                                    even_part(p_.in_pixels, pieces, piece % pieces, 16));
                  });
    for_each(threaded, all_blocks() * plan_.parts, [&](int64_t item, int thread) {
      run_item(launch, thread, item / plan_.parts, item % plan_.parts);
    });
  }

 private:
  static constexpr int64_t transposed_pixels = 64;

  using Kind = std::array<int64_t, 3>;
  /// The pixels of one kind in one part.
  struct Batch {
    const std::vector<IndirectProduct::Piece>* taps = nullptr;
    std::vector<IndirectProduct::Row> pixels;
  };

  int64_t all_blocks() const { return p_.groups * plan_.blocks; }
  /// A block's weights are [tap][input channel][tile's column].
  int64_t tap_floats() const { return p_.in_channels * routines_.tile_columns; }
  int64_t block_floats() const { return p_.taps * tap_floats(); }
  int64_t raw_floats() const { return 2 * routines_.tile_columns * p_.taps; }

  Range channels_of(int64_t block) const {
    return even_part(p_.out_channels, plan_.blocks, block % plan_.blocks, routines_.lanes);
  }
  /// The first is the largest.
  Range pixels_of(int64_t part) const {
    return even_part(p_.batch * p_.out_pixels, plan_.parts, part);
  }

  const std::vector<IndirectProduct::Piece>& taps_of(const Kind& kind) {
    const auto [found, is_new] = taps_.try_emplace(kind);
    if (!is_new) return found->second;
    // Each is how far back its input lies, in pixels, and the tap.
    std::vector<std::array<int64_t, 2>> reaches{{0, 0}};
    for (int index = 0; index < 3; ++index) {
      const ConvAxis& axis = p_.axes[index];
      const std::vector<int64_t>& taps = plan_.axes[index].taps[kind[index]];
      for (const auto& [back, outer_tap] : std::exchange(reaches, {})) {
        for (const int64_t tap : taps) {
          reaches.push_back({back * axis.in + (tap - taps.front()) * axis.dilation / axis.stride,
                             outer_tap * axis.taps + tap});
        }
      }
    }
    for (const auto& [back, tap] : reaches) {
      found->second.push_back({static_cast<std::int32_t>(-back * p_.in_channels),
                               static_cast<std::int32_t>(tap * tap_floats())});
    }
    return found->second;
  }

  std::vector<Batch> sort_pixels(int64_t part) {
    const Range pixels = pixels_of(part);
    std::map<Kind, std::vector<IndirectProduct::Row>> by_kind;
    for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel) {
      Kind kind{};
      int64_t input = pixel / p_.out_pixels;
      int64_t pixels_after = p_.out_pixels;
      for (int index = 0; index < 3; ++index) {
        const ConvAxis& axis = p_.axes[index];
        pixels_after /= axis.out;
        const AxisKinds::Output& output =
            plan_.axes[index].outputs[pixel / pixels_after % axis.out];
        kind[index] = output.kind;
        input = input * axis.in + output.input;
      }
      by_kind[kind].push_back(
          {static_cast<std::int32_t>(input * p_.in_channels),
           static_cast<std::int32_t>((pixel - pixels.begin) * routines_.tile_columns)});
    }
    std::vector<Batch> batches;
    batches.reserve(by_kind.size());
    for (auto& [kind, rows] : by_kind) batches.push_back({&taps_of(kind), std::move(rows)});
    return batches;
  }

  void pack_block(const Launch* launch, int64_t block, float* raw, float* packed) const {
    const Range outputs = channels_of(block);
    float* weights = packed + block * block_floats();
    if (outputs.size() % routines_.lanes != 0) std::fill_n(weights, block_floats(), 0.0F);
    for (int64_t channel = 0; channel < p_.in_channels; ++channel) {
      p_.read_weights(routines_, launch, block / plan_.blocks, channel, outputs, raw);
      routines_.transpose({raw}, p_.taps, outputs.size(), p_.taps,
                          {weights + channel * routines_.tile_columns}, tap_floats());
    }
  }

  /// `index` counts over images, and within those over groups.
  void transpose_input(const Launch& launch, int64_t index, Range pixels) const {
    const int64_t channels = p_.in_channels;
    float* to = inputs_.at(launch, index % p_.groups) +
                (index / p_.groups * p_.in_pixels + pixels.begin) * channels;
    routines_.transpose(p_.x.in(launch) + (index * channels * p_.in_pixels + pixels.begin),
                        p_.in_pixels, channels, pixels.size(), {to}, channels);
  }

  void run_item(const Launch& launch, int thread, int64_t block, int64_t part) const {
    const int64_t width = routines_.tile_columns;
    const int64_t group = block / plan_.blocks;
    const Range channels = channels_of(block);
    const Range pixels = pixels_of(part);
    const float* weights = constant_ ? pointer<float>(constant_->address()) : packed_.at(launch);
    float* sums = sums_.at(launch, thread);
    float* bias = biases_.at(launch, thread);
    std::fill_n(bias, width, 0.0F);
    p_.read_bias(routines_, launch, group * p_.out_channels + channels.begin, channels.size(),
                 bias);

    for (int64_t chunk = 0; chunk < plan_.chunks; ++chunk) {
      const Range depth = even_part(p_.in_channels, plan_.chunks, chunk);
      for (const Batch& batch : parts_[part]) {
        routines_.multiply_indirect({.rows = batch.pixels.data(),
                                     .row_count = std::ssize(batch.pixels),
                                     .pieces = batch.taps->data(),
                                     .piece_count = std::ssize(*batch.taps),
                                     .columns = channels.size(),
                                     .depth = depth.size(),
                                     .a = inputs_.at(launch, group) + depth.begin,
                                     .b = weights + block * block_floats() + depth.begin * width,
                                     .c = sums,
                                     .bias = chunk == 0 ? bias : nullptr});
      }
    }

    for (int64_t pixel = pixels.begin, count = 0; pixel < pixels.end; pixel += count) {
      const int64_t inside = pixel % p_.out_pixels;
      const int64_t plane =
          (pixel / p_.out_pixels * p_.groups + group) * p_.out_channels + channels.begin;
      count = std::min(p_.out_pixels - inside, pixels.end - pixel);
      routines_.transpose({sums + (pixel - pixels.begin) * width}, width, count, channels.size(),
                          p_.y(launch) + (plane * p_.out_pixels + inside), p_.out_pixels);
    }
  }

  ConvProblem p_;
  PixelPlan plan_;
  Area inputs_, packed_, raw_weights_, sums_, biases_;
  std::map<Kind, std::vector<IndirectProduct::Piece>> taps_;
  std::vector<std::vector<Batch>> parts_;
  std::shared_ptr<const Buffer> constant_;
};

}  // namespace

KernelEntry conv_pixel_kernel() { return KernelEntry::of<ConvByPixel>("conv_transpose.pixels"); }

}  // namespace kingpost::cpu
