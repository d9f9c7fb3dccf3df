// Both convolutions: shaders/conv_phases.wgsl and conv_depthwise.wgsl.
#include "ops/primitives/conv.h"

#include <fmt/core.h>

#include <numeric>

#include "backends/webgpu/kernels.h"
#include "base/shape.h"

namespace kingpost::webgpu {
namespace {

/// x such that a x = 1 modulo `modulus`, to which a is prime.
int64_t modular_inverse(int64_t a, int64_t modulus) {
  if (modulus == 1) return 0;
  a %= modulus;
  return a == 1 ? 1 : modulus - (modulus * modular_inverse(modulus, a) - 1) / a;
}

int64_t common_divisor(const ConvAxis& axis) { return std::gcd(axis.stride, axis.dilation); }
int64_t tap_step(const ConvAxis& axis) { return axis.stride / common_divisor(axis); }

template <class Size>
Dims along_axes(const ConvGeometry& g, Size size) {
  return {std::invoke(size, g.axes[0]), std::invoke(size, g.axes[1]), std::invoke(size, g.axes[2])};
}

/// An ordinary convolution is a transposed one of stride 1, with its taps reversed. What that
/// leaves out is INPUT_STRIDE and CROP.
ConvGeometry as_transposed(const Task& task) {
  ConvGeometry g = task.main<ConvolutionOp>()->geometry();
  for (ConvAxis& axis : g.axes) {
    if (!g.transposed) axis = {axis.in, axis.out, axis.taps, 1, axis.dilation, axis.extent() - 1};
  }
  return g;
}

/// What shaders/parts/conv_taps.wgsl needs.
Shader conv_shader(const Task& task, const Gpu& gpu, const ConvGeometry& g) {
  Shader shader(gpu.device, task);
  shader.include("parts/conv_taps");
  shader.define("BATCH", g.batch);
  shader.define("GROUPS", g.groups);
  shader.define("IN_CHANNELS", g.in_channels);
  shader.define("OUT_CHANNELS", g.out_channels);
  const auto define = [&](std::string_view name, auto size) {
    shader.define_vector(name, along_axes(g, size));
  };
  define("IN", &ConvAxis::in);
  define("OUT", &ConvAxis::out);
  define("TAPS", &ConvAxis::taps);
  define("STRIDE", &ConvAxis::stride);
  define("DILATION", &ConvAxis::dilation);
  define("PAD", &ConvAxis::pad_begin);
  define("DIVISOR", common_divisor);
  const auto inverse = [](const ConvAxis& axis) {
    return modular_inverse(axis.dilation / common_divisor(axis), tap_step(axis));
  };
  define("INVERSE", inverse);
  // Only to refuse sizes with which taps_of would overflow.
  define("FURTHEST_REACH", [&](const ConvAxis& axis) {
    return std::max(tap_step(axis) * std::max(inverse(axis), axis.dilation),
                    axis.out + axis.pad_begin + axis.stride);
  });
  const ConvGeometry& own = task.main<ConvolutionOp>()->geometry();
  const auto unless_transposed = [&](std::string_view name, auto size, const Dims& otherwise) {
    shader.define_vector(name, g.transposed ? otherwise : along_axes(own, size));
  };
  shader.define("TRANSPOSED", g.transposed ? 1 : 0);
  unless_transposed("INPUT_STRIDE", &ConvAxis::stride, {1, 1, 1});
  unless_transposed("CROP", &ConvAxis::pad_begin, {0, 0, 0});
  unless_transposed("FURTHEST_INPUT",
                    [](const ConvAxis& a) { return a.out * a.stride + a.extent(); }, {0, 0, 0});
  shader.read("w", input_of(task, 1));
  shader.read("bias", input_of(task, 2));
  return shader;
}

/// With this few channels, most of a tile of four would be padding.
bool has_few_channels(const ConvGeometry& g) { return g.out_channels == 1; }

Fit conv_fit(const Task& task, bool for_few_channels) {
  const auto* op = with_epilogue<ConvolutionOp>(task);
  if (op == nullptr || !reads_dense(task)) return Fit::none;
  return has_few_channels(op->geometry()) == for_few_channels ? Fit::good : Fit::poor;
}

class ConvPhases final : public ShaderKernel {
 public:
  static Fit fit(const Task& task, const Gpu& /*gpu*/) { return conv_fit(task, false); }

  ConvPhases(const Task& task, Gpu& gpu) : ShaderKernel(task, gpu, 64) {
    const ConvGeometry g = as_transposed(task);
    Shader shader = conv_shader(task, gpu, g);
    shader.include("conv_phases");
    shader.read("x", input_of(task, 0));
    shader.write_result(Reach::anywhere);

    const auto volume = [&](auto size) { return element_count(along_axes(g, size)); };
    phases_ = g.groups * volume([](const ConvAxis& a) { return std::min(a.stride, a.out); });
    cells_ = g.batch * volume([](const ConvAxis& a) { return ceil_div(a.out, a.stride); });
    out_channels_ = g.out_channels;
    const Tile usual = usual_tile();
    const Tile tile{choose(task, "channels", usual.channels, {4, 8, 16, 32}),
                    choose(task, "pixels", usual.pixels, {1, 2, 4})};

    const int64_t rows = staged_floats / tile.channels;
    const int64_t in_channels = std::max<int64_t>(g.in_channels, 1);
    const int64_t taps = volume([](const ConvAxis& a) { return ceil_div(a.taps, tap_step(a)); });
    shader.define("STAGED_CHANNELS", ceil_div(in_channels, ceil_div(in_channels, rows)));
    shader.define("STAGED_TAPS", std::max<int64_t>(std::min(rows / in_channels, taps), 1));
    shader.define("FOURS", tile.channels / 4);
    shader.define("PIXELS", tile.pixels);
    shader.define("CHANNEL_TILES", ceil_div(out_channels_, tile.channels));
    shader.define("PIXEL_TILES", ceil_div(cells_, size_ * tile.pixels));
    finish(shader, groups_for(tile),
           fmt::format("{} channels by {} pixels in a thread", tile.channels, tile.pixels));
  }

 private:
  /// 8 KiB of weights lets several workgroups share a GPU's core.
  static constexpr int64_t staged_floats = 2048;

  struct Tile {
    int64_t channels = 0;
    int64_t pixels = 0;
  };

  int64_t groups_for(Tile tile) const {
    return phases_ * ceil_div(out_channels_, tile.channels) * ceil_div(cells_, size_ * tile.pixels);
  }

  /// The least work, counting padding, and threads that a small task leaves idle as padding too.
  Tile usual_tile() const {
    // An input costs about eight multiply-adds to load, and a weight one.
    const auto cost = [&](Tile tile) {
      const int64_t threads = std::max(groups_for(tile) * size_, gpu_.busy_threads());
      return threads * (tile.channels * tile.pixels + 8 * tile.pixels + tile.channels);
    };
    constexpr std::array<Tile, 9> tiles{
        {{16, 4}, {8, 4}, {16, 2}, {4, 4}, {8, 2}, {16, 1}, {4, 2}, {8, 1}, {4, 1}}};
    return *std::ranges::min_element(tiles, {}, cost);
  }

  int64_t phases_ = 0;  ///< In all groups.
  int64_t cells_ = 0;   ///< The outputs of one phase and channel.
  int64_t out_channels_ = 0;
};

class ConvDepthwise final : public ShaderKernel {
 public:
  static Fit fit(const Task& task, const Gpu& /*gpu*/) { return conv_fit(task, true); }

  ConvDepthwise(const Task& task, Gpu& gpu) : ShaderKernel(task, gpu, 128) {
    const ConvGeometry g = as_transposed(task);
    const ConvAxis& row = task.main<ConvolutionOp>()->geometry().axes[2];
    Shader shader = conv_shader(task, gpu, g);
    shader.include("conv_depthwise");
    const bool in_step = row.taps == 1 && row.stride == 1 && row.pad_begin % 4 == 0;
    shader.read("x", input_of(task, 0), fours_if(in_step && row.in % 4 == 0));
    shader.write_result(fours_if(row.out % 4 == 0));
    const int64_t fours = element_count(task.output().shape) / row.out * ceil_div(row.out, 4);
    finish(shader, ceil_div(fours, size_), "four outputs of a row in a thread");
  }
};

}  // namespace

KernelEntry conv_phases_kernel() {
  return KernelEntry::of<ConvPhases>("conv.phases", feature::reshapes);
}
KernelEntry conv_depthwise_kernel() {
  return KernelEntry::of<ConvDepthwise>("conv.depthwise", feature::reshapes);
}

}  // namespace kingpost::webgpu
