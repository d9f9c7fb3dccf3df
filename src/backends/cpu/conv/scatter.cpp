// ConvTranspose as one matrix product and a scatter:
//
//     patches[pixel][tap][channel] = sum over c of x[c][pixel] * w[c][channel][tap]
//
// A strip's patches are added, while they are in L1, to sums that are also laid out by pixel and
// then channel; those are transposed into the output at the end. Vectors run along the channels and
// not along the image, and nothing is padded. So this wins where the image is small and there are
// many channels, as in a GAN's first layers. It also takes the strides and dilations that are too
// large for the phase method.
#include "backends/cpu/conv/phase_plan.h"
#include "backends/cpu/conv/scatter_plan.h"
#include "backends/cpu/kernels.h"
#include "base/error.h"

namespace kingpost::cpu {
namespace {

class ConvByScatter final : public CpuKernel {
 public:
  static Fit fit(const Task& task, const Cpu& cpu) {
    if (!ConvProblem::matches(task)) return Fit::none;
    const ConvProblem p(task);
    if (!PhasePlan::is_feasible(p)) return Fit::good;
    return ScatterPlan(p, cpu).cycles < PhasePlan(p, cpu).cycles ? Fit::good : Fit::poor;
  }

  ConvByScatter(const Task& task, Cpu& cpu)
      : CpuKernel(cpu),
        p_(task),
        epilogue_(routines_, task),
        plan_(p_, cpu),
        run_pixels_(plan_.run_images * p_.in_pixels),
        run_floats_(checked_mul(round_up(run_pixels_, routines_.tile_rows), p_.in_channels)),
        strips_(shared_areas(run_floats_, plan_.runs * p_.groups)),
        pixels_(thread_areas(run_pixels_)),
        weights_(thread_areas(p_.constant_weights ? 0 : block_floats() + raw_floats())),
        patches_(thread_areas(routines_.tile_rows * plan_.chunk_columns)),
        sums_(thread_areas(checked_mul(spare_place() + 1, plan_.block_channels))),
        biases_(thread_areas(plan_.block_channels)) {}

  std::string describe() const override {
    return fmt::format("blocks of {} channels, taps in {} chunks, {} images at a time",
                       plan_.block_channels, plan_.chunks, plan_.run_images);
  }

  bool packs(int operand) const override { return operand == p_.w.operand && p_.constant_weights; }
  int64_t packed_bytes() const override {
    return p_.constant_weights ? checked_mul(all_blocks(), block_floats() * 4) : 0;
  }

  void load() override {
    find_places();
    if (!p_.constant_weights) return;
    const std::string layout = fmt::format("scatter {} {} {} {} {}", p_.groups, p_.in_channels,
                                           p_.out_channels, p_.taps, plan_.block_channels);
    constant_ = cpu_.constants.get(p_.constant_weights, layout, [&] {
      auto buffer = cpu_.weight_buffer(packed_bytes());
      for_each(all_blocks(), [&](int64_t block, int) {
        const AlignedMemory raw(raw_floats() * 4);
        pack_block(nullptr, block, raw.as<float>(),
                   pointer<float>(buffer->address()) + block * block_floats());
      });
      return buffer;
    });
  }

  void enqueue(const Launch& launch) override {
    const bool threaded = cpu_.items_for(plan_.cycles, 2) > 1;
    const int64_t parts = cpu_.items_for(static_cast<double>(run_floats_), p_.in_channels);
    for_each(threaded, plan_.runs * p_.groups * parts, [&](int64_t item, int thread) {
      pack_pixels(launch, thread, item / parts, even_part(p_.in_channels, parts, item % parts));
    });
    for_each(threaded, plan_.runs * all_blocks(), [&](int64_t item, int thread) {
      run_item(launch, thread, item % all_blocks(), item / all_blocks());
    });
  }

 private:
  int64_t all_blocks() const { return p_.groups * plan_.blocks; }
  int64_t chunk_floats() const { return plan_.chunk_columns * p_.in_channels; }
  int64_t block_floats() const { return checked_mul(plan_.chunks, chunk_floats()); }
  int64_t raw_floats() const { return 2 * plan_.block_channels * p_.taps + plan_.chunk_columns; }
  /// Where the patches that fall outside the output go.
  int64_t spare_place() const { return checked_mul(plan_.run_images, p_.out_pixels); }

  Range channels_of(int64_t block) const {
    const int64_t first = block % plan_.blocks * plan_.block_channels;
    return {first, std::min(first + plan_.block_channels, p_.out_channels)};
  }

  Range images_of(int64_t run) const { return even_part(p_.batch, plan_.runs, run); }

  /// For each pixel of a run and each tap, the pixel of the sums that it reaches.
  void find_places() {
    places_.reserve(run_pixels_ * p_.taps);
    for (int64_t pixel = 0; pixel < run_pixels_; ++pixel) {
      for (int64_t tap = 0; tap < p_.taps; ++tap) {
        int64_t place = 0;
        bool inside = true;
        int64_t pixels_after = p_.in_pixels;
        int64_t taps_after = p_.taps;
        for (const ConvAxis& axis : p_.axes) {
          pixels_after /= axis.in;
          taps_after /= axis.taps;
          const int64_t position = pixel / pixels_after % axis.in * axis.stride +
                                   tap / taps_after % axis.taps * axis.dilation - axis.pad_begin;
          inside = inside && position >= 0 && position < axis.out;
          if (inside) place = place * axis.out + position;
        }
        places_.push_back(inside ? pixel / p_.in_pixels * p_.out_pixels + place : spare_place());
      }
    }
  }

  void pack_block(const Launch* launch, int64_t block, float* raw, float* panels) const {
    const Range outputs = channels_of(block);
    float* row = raw + 2 * plan_.block_channels * p_.taps;
    std::fill_n(row, plan_.chunk_columns, 0.0F);
    for (int64_t channel = 0; channel < p_.in_channels; ++channel) {
      p_.read_weights(routines_, launch, block / plan_.blocks, channel, outputs, raw);
      for (int64_t chunk = 0; chunk < plan_.chunks; ++chunk) {
        const Range taps = even_part(p_.taps, plan_.chunks, chunk);
        const int64_t width = routines_.tile_columns;
        routines_.transpose({raw + taps.begin}, p_.taps, outputs.size(), taps.size(), {row},
                            outputs.size());
        routines_.deal_rows({row}, 0, 1, plan_.chunk_columns, width,
                            panels + chunk * chunk_floats() + channel * width,
                            width * p_.in_channels);
      }
    }
  }

  /// Lays out the pixels of one run of images and one group as the micro-kernel's strips.
  void pack_pixels(const Launch& launch, int thread, int64_t index, Range channels) const {
    if (p_.in_pixels == 0) return;
    const Range images = images_of(index / p_.groups);
    const int64_t rows = routines_.tile_rows;
    const int64_t image_pitch = p_.groups * p_.in_channels * p_.in_pixels;
    const In x =
        p_.x.in(launch) + (images.begin * image_pitch +
                           (index % p_.groups * p_.in_channels + channels.begin) * p_.in_pixels);
    float* strips = strips_.at(launch, index) + channels.begin * rows;
    if (images.size() == 1 || p_.in_pixels % rows == 0) {
      for (int64_t image = 0; image < images.size(); ++image) {
        routines_.deal_rows(x + image * image_pitch, p_.in_pixels, channels.size(), p_.in_pixels,
                            rows, strips + image * p_.in_pixels * p_.in_channels,
                            rows * p_.in_channels);
      }
      return;
    }
    float* joined = pixels_.at(launch, thread);
    for (int64_t c = 0; c < channels.size(); ++c) {
      routines_.copy_rows(x + c * p_.in_pixels, image_pitch, images.size(), p_.in_pixels, joined,
                          p_.in_pixels);
      routines_.deal_rows({joined}, 0, 1, images.size() * p_.in_pixels, rows, strips + c * rows,
                          rows * p_.in_channels);
    }
  }

  void run_item(const Launch& launch, int thread, int64_t block, int64_t run) const {
    const int64_t group = block / plan_.blocks;
    const Range channels = channels_of(block);
    const Range images = images_of(run);

    float* weights = weights_.at(launch, thread);
    if (constant_) {
      weights = pointer<float>(constant_->address()) + block * block_floats();
    } else {
      pack_block(&launch, block, weights + block_floats(), weights);
    }

    float* sums = sums_.at(launch, thread);
    float* bias = biases_.at(launch, thread);
    p_.read_bias(routines_, launch, group * p_.out_channels + channels.begin, channels.size(),
                 bias);
    routines_.copy_rows({bias}, 0, spare_place() + 1, channels.size(), sums, channels.size());

    for (int64_t chunk = 0; chunk < plan_.chunks; ++chunk) {
      add_chunk(strips_.at(launch, run * p_.groups + group), images.size() * p_.in_pixels,
                weights + chunk * chunk_floats(),
                {.taps = even_part(p_.taps, plan_.chunks, chunk),
                 .channels = channels.size(),
                 .patches = patches_.at(launch, thread),
                 .patch_pitch = plan_.chunk_columns,
                 .place_pitch = p_.taps,
                 .sums = sums});
    }

    for (int64_t image = 0; image < images.size(); ++image) {
      const int64_t plane =
          ((images.begin + image) * p_.groups + group) * p_.out_channels + channels.begin;
      routines_.transpose({sums + image * p_.out_pixels * channels.size()}, channels.size(),
                          p_.out_pixels, channels.size(), p_.y(launch) + plane * p_.out_pixels,
                          p_.out_pixels);
      epilogue_.apply(launch, plane * p_.out_pixels, channels.size() * p_.out_pixels);
    }
  }

  void add_chunk(const float* strips, int64_t pixels, const float* weights,
                 Scattering scattering) const {
    const int64_t rows = routines_.tile_rows;
    const int64_t columns = round_up(scattering.taps.size() * scattering.channels, routines_.lanes);
    // Few pixels use up the weights sooner, so those must be fetched in more turns.
    const int64_t turn_depth = routines_.turn_depth(pixels / 8);
    const int64_t turns = ceil_div(columns, routines_.tile_columns) * (p_.in_channels / turn_depth);
    Prefetcher pixels_ahead({strips + rows * p_.in_channels, 1, pixels * p_.in_channels * 4},
                            turns * ceil_div(pixels, rows));
    Prefetcher weights_ahead({weights + chunk_floats(), 1, chunk_floats() * 4},
                             turns * ceil_div(pixels, rows));
    for (int64_t first = 0; first < pixels; first += rows) {
      scattering.pixels = std::min(rows, pixels - first);
      scattering.places = places_.data() + first * p_.taps;
      routines_.multiply({.rows = scattering.pixels,
                          .columns = columns,
                          .depth = p_.in_channels,
                          .a = strips + first * p_.in_channels,
                          .b = weights,
                          .b_panel = routines_.tile_columns * p_.in_channels,
                          .c = scattering.patches,
                          .c_pitch = scattering.patch_pitch,
                          .turn_depth = turn_depth,
                          .a_ahead = &pixels_ahead,
                          .b_ahead = &weights_ahead});
      routines_.scatter(scattering);
    }
  }

  ConvProblem p_;
  InPlaceEpilogue epilogue_;
  ScatterPlan plan_;
  int64_t run_pixels_, run_floats_;
  Area strips_, pixels_, weights_, patches_, sums_, biases_;
  std::vector<int64_t> places_;
  std::shared_ptr<const Buffer> constant_;
};

}  // namespace

KernelEntry conv_scatter_kernel() {
  return KernelEntry::of<ConvByScatter>("conv_transpose.scatter", feature::reshapes);
}

}  // namespace kingpost::cpu
