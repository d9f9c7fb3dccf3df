// Products and convolutions of bytes, with output pixels as the tile's rows.
//
// The tile multiplies unsigned bytes by signed ones, so an x that is signed has 128 added, and
// weights that are unsigned have it taken away. Their zeros move with them, and leave the sums
// afterwards: x's through the sum of each column's weights, and the weights' through that of each
// window. x is read where it lies if it can be, and otherwise from a copy that has its padding.
#include <cstring>
#include <numeric>

#include "backends/cpu/formula/grids.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/quantized/integer_problem.h"
#include "base/error.h"

namespace kingpost::cpu {
namespace {

class IntegerKernel final : public CpuKernel {
 public:
  static Fit fit(const Task& task, const Cpu& /*cpu*/) {
    return fit_if(IntegerProblem::from(task).has_value());
  }

  IntegerKernel(const Task& task, Cpu& cpu)
      : CpuKernel(cpu), p_(IntegerProblem::from(task).value()), bytes_(routines_.bytes) {
    find_runs();
    const int64_t pixels = p_.volume(&ConvAxis::out);
    slab_images_ =
        in_place_ ? p_.batch
                  : std::clamp<int64_t>(cpu.threads() * cpu.caches.l2 / strides_[0], 1, p_.batch);
    const double cycles = real(slab_images_ * pixels) * real(panels() * bytes_.panel_columns) *
                          real(4 * words() + 48) / real(bytes_.rate);
    const int64_t wanted = std::min(cpu.items_for(cycles, 1 << 20), 4 * cpu.threads());
    row_parts_ = ceil_div(pixels, choose(task, "pixels", 200, {50, 100, 400}));
    if (slab_images_ * row_parts_ > 1) {
      row_parts_ = round_up(row_parts_, slab_images_ > 1 ? 1 : cpu.threads());
    }
    column_parts_ = std::min(ceil_div(wanted, slab_images_ * row_parts_), panels());
    threaded_ = wanted > 1;
    padded_ = shared_area(in_place_ ? 0 : ceil_div(checked_mul(slab_images_, strides_[0]), 4));
    laid_out_ = shared_area(p_.constant ? 0 : checked_mul(panels(), panel_bytes() / 4));
    const int64_t most_rows = ceil_div(pixels, row_parts_) + bytes_.tile_rows;
    offsets_ = thread_areas(2 * most_rows);
    row_sums_ = thread_areas(most_rows);
  }

  std::string describe() const override {
    return fmt::format("{} x {} int8 tiles, {} by {} items for an image, x {}", bytes_.tile_rows,
                       bytes_.panel_columns, row_parts_, column_parts_,
                       in_place_ ? "in place" : "copied");
  }

  bool packs(int operand) const override { return p_.constant && operand == p_.w.operand; }
  int64_t packed_bytes() const override { return p_.constant ? panels() * panel_bytes() : 0; }

  void load() override {
    if (!p_.constant) return;
    const std::string key =
        fmt::format("bytes by {}: {} x {} x {} x {} at {}", bytes_.panel_columns, p_.out_channels,
                    p_.in_channels, runs_.size(), run_bytes_, to_string(p_.w_strides));
    packed_ = cpu_.constants.get(p_.constant, key, [&] {
      std::vector<std::uint8_t> plain(byte_size(p_.constant->type()));
      p_.constant->read(0, std::ssize(plain), plain.data());
      auto buffer = cpu_.weight_buffer(packed_bytes());
      cpu_.pool.for_each(panels(), [&](int64_t panel, int /*thread*/) {
        pack(plain.data(), panel, pointer<std::uint8_t>(buffer->address()));
      });
      return buffer;
    });
  }

  void enqueue(const Launch& launch) override {
    for_each(p_.constant ? 0 : panels(), [&](int64_t panel, int /*thread*/) {
      pack(bytes_in(p_.w, launch), panel, laid_out_.at<std::uint8_t>(launch));
    });
    for (int64_t first = 0; first < p_.batch; first += slab_images_) {
      const int64_t images = std::min(slab_images_, p_.batch - first);
      if (!in_place_) {
        for_each_line(images * sizes_[0] * sizes_[1], strides_[3] / 8,
                      [&](int64_t line, int /*thread*/) { copy_line(launch, first, line); });
      }
      for_each(threaded_, images * row_parts_ * column_parts_,
               [&](int64_t item, int thread) { multiply(launch, first, item, thread); });
    }
  }

 private:
  static constexpr int64_t most_columns = 64;
  /// Their sums stay in L1, beside the panel.
  static constexpr int64_t finished_rows = 24;

  static const std::uint8_t* bytes_in(const Slot& slot, const Launch& launch) {
    return static_cast<const std::uint8_t*>(slot.in(launch).data);
  }

  int64_t panels() const { return ceil_div(p_.out_channels, bytes_.panel_columns); }
  int64_t run_words() const { return ceil_div(run_bytes_, 4); }
  int64_t words() const { return std::ssize(runs_) * run_words(); }
  /// Its last word is the sum of each column.
  int64_t panel_bytes() const { return checked_mul(words() + 1, 4 * bytes_.panel_columns); }
  int x_flip() const { return p_.x.dtype == DType::i8 ? 0x80 : 0; }
  int w_flip() const { return p_.w.dtype == DType::u8 ? 0x80 : 0; }

  Out output(const Launch& launch) const { return {pointer(launch.outputs[0]), p_.dtype}; }

  int x_zero(const Launch& launch) const {
    return (p_.x_zero.operand < 0 ? 0 : *bytes_in(p_.x_zero, launch)) ^ x_flip();
  }

  /// A run is a tap's channels, or those of all the taps along a row if they follow on.
  void find_runs() {
    const auto& [z, y, x] = p_.axes;
    const int64_t joined = x.dilation == 1 ? x.taps : 1;
    run_bytes_ = joined * p_.in_channels;
    in_place_ = p_.x.dtype == DType::u8 && run_bytes_ % 4 == 0 && p_.x_strides[1] == 1 &&
                (joined == 1 || p_.x_strides[4] == p_.in_channels);
    for (std::size_t i = 0; i < sizes_.size(); ++i) {
      const ConvAxis& axis = p_.axes[i];
      sizes_[i] = (axis.out - 1) * axis.stride + axis.extent();
      in_place_ = in_place_ && axis.pad_begin == 0 && sizes_[i] <= axis.in;
    }
    const int64_t line = checked_mul(sizes_[2], p_.in_channels);
    strides_ = in_place_ ? p_.x_strides
                         : Dims{checked_mul(sizes_[0] * sizes_[1], line), 1, sizes_[1] * line, line,
                                p_.in_channels};
    for (int64_t i = 0; i < z.taps * y.taps; ++i) {
      for (int64_t k = 0; k < x.taps; k += joined) {
        runs_.push_back(i / y.taps * z.dilation * strides_[2] +
                        i % y.taps * y.dilation * strides_[3] + k * x.dilation * strides_[4]);
      }
    }
  }

  void pack(const std::uint8_t* plain, int64_t panel, std::uint8_t* all) const {
    const auto& [z, y, x] = p_.axes;
    const int64_t width = bytes_.panel_columns;
    const int64_t joined = run_bytes_ / p_.in_channels;
    const Dims& strides = p_.w_strides;
    std::uint8_t* out = all + panel * panel_bytes();
    std::memset(out, 0, panel_bytes());
    for (int64_t j = 0; j < std::min(width, p_.out_channels - panel * width); ++j) {
      std::uint32_t sum = 0;
      for (int64_t tap = 0; tap < z.taps * y.taps * x.taps; ++tap) {
        const std::uint8_t* from = plain + (panel * width + j) * strides[0] +
                                   tap / x.taps / y.taps * strides[2] +
                                   tap / x.taps % y.taps * strides[3] + tap % x.taps * strides[4];
        std::size_t k = tap / joined * run_words() * 4 + tap % joined * p_.in_channels;
        for (int64_t channel = 0; channel < p_.in_channels; ++channel, ++k) {
          const auto byte = static_cast<std::uint8_t>(from[channel * strides[1]] ^ w_flip());
          out[(k / 4 * width + j) * 4 + k % 4] = byte;
          sum += (byte ^ 0x80U) - 0x80U;
        }
      }
      std::memcpy(out + (words() * width + j) * 4, &sum, sizeof sum);
    }
  }

  void copy_line(const Launch& launch, int64_t first_image, int64_t line) const {
    const auto& [z, y, x] = p_.axes;
    const int64_t channels = p_.in_channels;
    const int64_t in_z = line / sizes_[1] % sizes_[0] - z.pad_begin;
    const int64_t in_y = line % sizes_[1] - y.pad_begin;
    const bool is_inside = in_z >= 0 && in_z < z.in && in_y >= 0 && in_y < y.in;
    const int64_t before = std::min(x.pad_begin, sizes_[2]);
    const int64_t count = is_inside ? std::min(x.in, sizes_[2] - before) : 0;
    std::uint8_t* out = padded_.at<std::uint8_t>(launch) + line * strides_[3];
    std::memset(out, x_zero(launch), before * channels);
    out += before * channels;
    std::memset(out + count * channels, x_zero(launch), (sizes_[2] - before - count) * channels);
    if (count == 0) return;
    const Dims& s = p_.x_strides;
    const std::uint8_t* from = bytes_in(p_.x, launch) + in_z * s[2] + in_y * s[3] +
                               (first_image + line / sizes_[1] / sizes_[0]) * s[0];
    if (s[1] == 1 && (count == 1 || s[4] == channels)) {
      std::memcpy(out, from, count * channels);
    } else {
      for (int64_t channel = 0; channel < channels; ++channel) {
        const std::uint8_t* plane = from + channel * s[1];
        for (int64_t i = 0, step = s[4]; i < count; ++i) {
          out[i * channels + channel] = plane[i * step];
        }
      }
    }
    if (x_flip() == 0) return;
    std::transform(out, out + count * channels, out, [](int byte) { return byte ^ 0x80; });
  }

  void list_windows(Range pixels, int64_t* offsets) const {
    const auto& [z, y, x] = p_.axes;
    for (int64_t pixel = pixels.begin; pixel < pixels.end;) {
      const int64_t line = pixel / x.out;
      const int64_t start =
          line / y.out * z.stride * strides_[2] + line % y.out * y.stride * strides_[3];
      for (int64_t i = pixel % x.out; i < x.out && pixel < pixels.end; ++i, ++pixel) {
        *offsets++ = start + i * x.stride * strides_[4];
      }
    }
  }

  /// Of each window, less x's zero.
  void sum_windows(const IntegerProduct& all, int zero, std::int32_t* sums) const {
    for (int64_t r = 0; r < all.rows; ++r) {
      auto sum = static_cast<std::uint32_t>(-zero * run_bytes_ * all.runs);
      for (const int64_t run : runs_) {
        const std::uint8_t* first = all.a + all.row_offsets[r] + run;
        sum = std::accumulate(first, first + run_bytes_, sum);
      }
      sums[r] = static_cast<std::int32_t>(sum);
    }
  }

  struct Columns {
    std::array<std::int32_t, most_columns> starts, zeros;
    std::array<float, most_columns> scales, shifts;
  };

  /// Returns whether any weight has a zero of its own.
  bool fill_columns(const Launch& launch, Range range, const std::uint8_t* panel,
                    Columns& out) const {
    std::memcpy(out.starts.data(), panel + words() * 4 * bytes_.panel_columns, 4 * range.size());
    const auto zero = static_cast<std::uint32_t>(-x_zero(launch));
    for (std::int32_t& start : out.starts) start = static_cast<std::int32_t>(start * zero);
    const std::uint8_t* zeros = bytes_in(p_.w_zero, launch);
    int any = 0;
    for (int64_t j = 0; j < range.size(); ++j) {
      const int byte = zeros == nullptr ? 0 : zeros[(range.begin + j) * p_.w_zero_stride];
      any |= out.zeros[j] = (byte ^ w_flip() ^ 0x80) - 0x80;
    }
    p_.epilogue.fill_columns(launch, range, out.scales.data(), out.shifts.data());
    return any != 0;
  }

  void multiply(const Launch& launch, int64_t first_image, int64_t item, int thread) const {
    const int64_t image = first_image + item / column_parts_ / row_parts_;
    const Range pixels = even_part(p_.volume(&ConvAxis::out), row_parts_,
                                   item / column_parts_ % row_parts_, bytes_.tile_rows);
    if (pixels.size() <= 0) return;
    const Range own = even_part(panels(), column_parts_, item % column_parts_);
    auto* offsets = offsets_.at<int64_t>(launch, thread);
    auto* row_sums = row_sums_.at<std::int32_t>(launch, thread);
    list_windows(pixels, offsets);
    alignas(cache_line) std::array<std::int32_t, finished_rows * most_columns>
        sums;  // NOLINT(*-member-init)
    alignas(cache_line) Columns columns{};
    const std::uint8_t* x =
        in_place_ ? bytes_in(p_.x, launch) + image * strides_[0]
                  : padded_.at<std::uint8_t>(launch) + (image - first_image) * strides_[0];
    const std::uint8_t* weights =
        packed_ ? pointer<std::uint8_t>(packed_->address()) : laid_out_.at<std::uint8_t>(launch);
    BytesAhead ahead;
    IntegerProduct product{pixels.size(),     0,           x,       offsets,     runs_.data(),
                           std::ssize(runs_), run_words(), nullptr, sums.data(), &ahead};
    IntegerFinishing finishing = p_.epilogue.form();
    finishing.sums = sums.data();
    finishing.starts = columns.starts.data();
    finishing.zeros = columns.zeros.data();
    finishing.scales = columns.scales.data();
    finishing.shifts = columns.shifts.data();
    bool has_row_sums = false;
    const IntegerProduct all = product;
    for (int64_t panel = own.begin; panel < own.end; ++panel) {
      const int64_t first = panel * bytes_.panel_columns;
      product.columns = finishing.columns = std::min(bytes_.panel_columns, p_.out_channels - first);
      product.b = weights + panel * panel_bytes();
      const bool has_zeros =
          fill_columns(launch, {first, first + product.columns}, product.b, columns);
      if (has_zeros && !std::exchange(has_row_sums, true)) {
        sum_windows(all, x_zero(launch), row_sums);
      }
      const int64_t strips = std::max<int64_t>(pixels.size() / bytes_.tile_rows, 1);
      ahead = {weights + (panel + 1) % panels() * panel_bytes(),
               std::min(ceil_div(4 * bytes_.panel_columns, strips), cache_line)};
      for (int64_t r = 0; r < pixels.size(); r += finished_rows) {
        product.rows = finishing.rows = std::min(finished_rows, pixels.size() - r);
        product.row_offsets = offsets + r;
        finishing.row_sums = has_zeros ? row_sums + r : nullptr;
        fetch_for_finishing(launch, finishing, image, pixels.begin + r, first);
        bytes_.multiply_integers(product);
        finish(launch, finishing, image, pixels.begin + r, first);
      }
    }
  }

  /// A panel has one line of each pixel, which no hardware prefetcher would follow.
  void fetch_for_finishing(const Launch& launch, const IntegerFinishing& f, int64_t image,
                           int64_t pixel, int64_t channel) const {
    const Spacing& spacing = p_.epilogue.residual_spacing;
    const In residual = p_.epilogue.residual.in(launch);
    const Out out = output(launch);
    for (int64_t r = pixel; r < pixel + f.rows; ++r) {
      if (residual) __builtin_prefetch((residual + spacing.at(image, r, channel)).data);
      __builtin_prefetch((out + p_.out.at(image, r, channel)).data, 1);
    }
  }

  /// What has its channels apart goes through a buffer.
  void finish(const Launch& launch, IntegerFinishing f, int64_t image, int64_t pixel,
              int64_t channel) const {
    std::array<float, finished_rows * most_columns> given,
        made;  // NOLINT(*-member-init, *-isolate-declaration)
    if (const In whole = p_.epilogue.residual.in(launch)) {
      const Spacing& spacing = p_.epilogue.residual_spacing;
      f.residual = whole + spacing.at(image, pixel, channel);
      f.residual_pitch = spacing.pixel;
      if (spacing.channel != 1) {
        move_block(routines_, grid_of(f.residual, spacing.pixel, spacing.channel),
                   grid_of(Out{given.data(), whole.dtype}, most_columns), f.rows, f.columns);
        f.residual.data = given.data();
        f.residual_pitch = most_columns;
      }
    }
    const Out out = output(launch) + p_.out.at(image, pixel, channel);
    const bool is_direct = p_.out.channel == 1 || f.columns == 1;
    f.out = is_direct ? out : Out{made.data(), p_.dtype};
    f.out_pitch = is_direct ? p_.out.pixel : most_columns;
    bytes_.finish_integers(f);
    if (is_direct) return;
    // NOLINTNEXTLINE(readability-suspicious-call-argument): it runs along the pixels.
    move_block(routines_, grid_of(f.out, 1, most_columns),
               grid_of(out, p_.out.channel, p_.out.pixel), f.columns, f.rows);
  }

  IntegerProblem p_;
  const ByteRoutines& bytes_;
  bool in_place_ = false;
  bool threaded_ = false;
  /// Of the padded image, and of x as the tiles read it.
  std::array<int64_t, 3> sizes_{};
  Dims strides_;
  std::vector<int64_t> runs_;
  int64_t run_bytes_ = 0;
  int64_t slab_images_ = 1, row_parts_ = 1, column_parts_ = 1;
  std::shared_ptr<const Buffer> packed_;
  Area padded_, laid_out_, offsets_, row_sums_;
};

}  // namespace

KernelEntry integer_kernel() {
  return KernelEntry::of<IntegerKernel>("integer", IntegerProblem::features);
}

}  // namespace kingpost::cpu
