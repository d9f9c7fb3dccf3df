// Plans for both convolutions, whose kernels are in device/conv.cu.
#include "backends/cuda/device/conv.h"

#include <array>
#include <numeric>

#include "backends/cuda/formula.h"
#include "backends/cuda/kernels.h"
#include "backends/cuda/movement.h"
#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "ops/primitives/conv.h"
#include "ops/scalar/table.h"

namespace kingpost::cuda {
namespace {

/// Null unless the task is a convolution of dense tensors.
const ConvGeometry* conv_of(const Task& task) {
  if (!is_only<ConvolutionOp>(task) || !reads_dense(task)) return nullptr;
  return &task.main<ConvolutionOp>()->geometry();
}

/// Positions along one axis are 32-bit in the kernels. Offsets in a tensor are not.
bool has_short_axes(const ConvGeometry& g) {
  return std::ranges::all_of(g.axes, [&](const ConvAxis& axis) {
    constexpr int64_t limit = 1 << 29;
    return std::max({axis.in, axis.out, axis.stride, std::abs(axis.pad_begin), axis.dilation,
                     axis.taps}) < limit &&
           axis.taps * axis.dilation < limit && (g.transposed || axis.out * axis.stride < limit);
  });
}

ConvParams::Axis kernel_axis(const ConvAxis& axis, bool transposed) {
  const int64_t common = std::gcd(axis.stride, axis.dilation);
  const auto narrow = [](int64_t size) { return static_cast<int>(size); };
  if (!transposed) {
    return {.in = narrow(axis.in),
            .out = narrow(axis.out),
            .taps = narrow(axis.taps),
            .input_step = narrow(-axis.dilation),
            .input_stride = narrow(axis.stride)};
  }
  return {narrow(axis.in),
          narrow(axis.out),
          narrow(axis.taps),
          narrow(axis.stride),
          narrow(axis.stride / common),
          narrow(axis.dilation / common),
          narrow(std::min(axis.stride, axis.out))};
}

std::vector<Phase> phases_of(const ConvAxis& axis, bool transposed) {
  const ConvParams::Axis steps = kernel_axis(axis, transposed);
  if (!transposed) return {{steps.out, steps.taps, 0, static_cast<int>(-axis.pad_begin)}};
  std::vector<Phase> phases(steps.phase_count);
  for (int index = 0; index < steps.phase_count; ++index) {
    phases[index].outputs = static_cast<int>(ceil_div(axis.out - index, axis.stride));
  }
  // Each of the first taps starts a different phase.
  for (int tap = 0; tap < std::min(steps.taps, steps.tap_step); ++tap) {
    const int64_t reach = tap * axis.dilation - axis.pad_begin;
    const int64_t strides = floor_div(reach, axis.stride);
    const int64_t index = reach - strides * axis.stride;
    if (index >= steps.phase_count) continue;
    phases[index].taps = static_cast<int>(ceil_div(axis.taps - tap, steps.tap_step));
    phases[index].first_tap = tap;
    phases[index].first_input = static_cast<int>(-strides);
  }
  return phases;
}

class ConvKernel : public GpuKernel {
 public:
  void load() override {
    for (int index = 0; index < 3; ++index) {
      const std::vector<Phase> phases = phases_of(geometry_.axes[index], geometry_.transposed);
      const auto bytes = static_cast<int64_t>(phases.size() * sizeof(Phase));
      tables_[index] = gpu_.allocate(bytes);
      void* table = pointer(tables_[index]->address());
      gpu_.write(phases.data(), table, bytes);
      conv_.params.axes[index].phases = static_cast<const Phase*>(table);
    }
  }

 protected:
  ConvKernel(const Task& task, Gpu& gpu)
      : gpu_(gpu), w_(input_place(task, 1)), x_(input_place(task, 0)), bias_(input_place(task, 2)) {
    const ConvGeometry& g = *conv_of(task);
    ConvParams& p = conv_.params;
    geometry_ = g;
    for (int index = 0; index < 3; ++index) {
      p.axes[index] = kernel_axis(g.axes[index], g.transposed);
      p.in_pixels *= g.axes[index].in;
      p.out_pixels *= g.axes[index].out;
      taps_ *= g.axes[index].taps;
    }
    p.x = p.out = line_of(task, x_);
    p.w = line_of(task, w_);
    p.bias = line_of(task, bias_);
    p.w_strides = {g.in_channels * g.out_channels * taps_, 1,
                   (g.transposed ? g.out_channels : 1) * taps_,
                   (g.transposed ? 1 : g.in_channels) * taps_};
    p.batch = g.batch;
    p.groups = g.groups;
    p.in_channels = g.in_channels;
    p.out_channels = g.out_channels;
  }

  void launch_with(const Launch& launch, void* weights) {
    ConvParams& p = conv_.params;
    p.x.data = x_.in(launch);
    p.w.data = weights;
    p.bias.data = bias_.in(launch);
    p.out.data = Place::output().in(launch);
    conv_.launch();
  }

  Gpu& gpu_;
  Place w_;
  int64_t taps_ = 1;
  Launcher<ConvParams> conv_;

 private:
  Place x_, bias_;
  ConvGeometry geometry_;
  std::array<std::unique_ptr<Buffer>, 3> tables_;
};

class DirectConvKernel final : public ConvKernel {
 public:
  static Fit fit(const Task& task, const Gpu& /*gpu*/) {
    return fit_if(conv_of(task) != nullptr && has_short_axes(*conv_of(task)));
  }

  DirectConvKernel(const Task& task, Gpu& gpu) : ConvKernel(task, gpu) {
    conv_.plan(gpu, direct_conv_entry(), grid_over(element_count(task.output().shape)));
  }

  std::string describe() const override { return "a thread for each output"; }
  void enqueue(const Launch& launch) override { launch_with(launch, w_.in(launch)); }
};

class PhaseConvKernel final : public ConvKernel {
 public:
  static Fit fit(const Task& task, const Gpu& /*gpu*/) {
    const ConvGeometry* g = conv_of(task);
    if (g == nullptr) return Fit::none;
    // The weights are packed in the type of x, which must hold them.
    const DType dtype = task.input(0).type.dtype;
    if (dtype != DType::f32 && dtype != task.input(1).type.dtype) return Fit::none;
    // With fewer channels, a tile would be nearly all padding.
    return fit_if(has_short_axes(*g), std::min(g->in_channels, g->out_channels) > 2);
  }

  PhaseConvKernel(const Task& task, Gpu& gpu) : ConvKernel(task, gpu) {
    ConvParams& p = conv_.params;
    const DType dtype = p.x.dtype;
    tile_ = dtype != DType::f32
                ? tensor_conv_tile(dtype)
                : f32_conv_tile(static_cast<int>(choose(task, "tile", usual_tile(), {0, 1, 2, 3})));
    p.pixel_tiles = pixel_tiles(tile_);
    conv_.plan(gpu, tile_.entry, {blocks(tile_), ConvParams::threads, tile_.shared_bytes});

    const int depth = dtype == DType::f32 ? ConvParams::f32_depth : ConvParams::tensor_depth;
    const Dims padded{p.groups, taps_, round_up(p.in_channels, depth),
                      round_up(p.out_channels, tile_.channels)};
    const Dims strides = dense_strides(padded);
    const ConvParams::WeightStrides& plain = p.w_strides;
    packer_ =
        plan_move(gpu, {{p.groups, taps_, p.in_channels, p.out_channels}, 3}, p.w.dtype,
                  {plain.group, plain.tap, plain.in_channel, plain.out_channel}, dtype, strides);
    p.w.dtype = dtype;
    p.w_strides = {strides[0], strides[1], strides[2], 1};
    weight_bytes_ = byte_size({dtype, padded});
    layout_ = fmt::format("phases {} by {} in {}", p.in_channels, p.out_channels,
                          to_string(TensorType{dtype, padded}));
    if (is_packable(task, w_)) {
      constant_ = task.input(1).constant;
    } else {
      scratch_ = take_scratch(weight_bytes_);
    }
  }

  std::string describe() const override {
    return fmt::format("tiles of {} channels by {} pixels, {}", tile_.channels, tile_.pixels,
                       conv_.params.x.dtype == DType::f32 ? "in f32" : "on the tensor cores");
  }

  bool packs(int operand) const override { return constant_ && operand == w_.index; }
  int64_t packed_bytes() const override { return constant_ ? weight_bytes_ : 0; }

  void load() override {
    ConvKernel::load();
    if (!constant_) return;
    packed_ = gpu_.pack(constant_, layout_, weight_bytes_,
                        [&](void* from, void* to) { pack_weights(from, to); });
  }

  void enqueue(const Launch& launch) override {
    if (packed_) return launch_with(launch, pointer(packed_->address()));
    pack_weights(w_.in(launch), scratch_.in(launch));
    launch_with(launch, scratch_.in(launch));
  }

 private:
  int64_t pixel_tiles(const ConvTile& tile) const {
    int64_t pixels = conv_.params.batch;
    for (const ConvParams::Axis& axis : conv_.params.axes) {
      pixels *= ceil_div(axis.out, axis.stride);
    }
    return ceil_div(pixels, tile.pixels);
  }

  int64_t blocks(const ConvTile& tile) const {
    const ConvParams& p = conv_.params;
    return element_count({p.groups, pixel_tiles(tile), ceil_div(p.out_channels, tile.channels),
                          p.axes[0].phase_count, p.axes[1].phase_count, p.axes[2].phase_count});
  }

  /// The largest tile that is mostly real channels and gives each multiprocessor two blocks.
  int usual_tile() const {
    const int64_t channels = conv_.params.out_channels;
    for (int index = 0; index + 1 < f32_conv_tiles; ++index) {
      const ConvTile tile = f32_conv_tile(index);
      if (3 * round_up(channels, tile.channels) <= 4 * channels &&
          blocks(tile) >= 2 * gpu_.multiprocessors()) {
        return index;
      }
    }
    return f32_conv_tiles - 1;
  }

  void pack_weights(void* from, void* to) {
    gpu_.clear(to, weight_bytes_);
    packer_.params.from.data = from;
    packer_.params.to.data = to;
    packer_.launch();
  }

  ConvTile tile_;
  Launcher<MoveParams> packer_;
  int64_t weight_bytes_ = 0;
  std::string layout_;
  SourcePtr constant_;
  std::shared_ptr<const Buffer> packed_;
  Place scratch_;
};

/// With one tap, no stride and one input channel for each group, the operator is x * w + bias.
class ScaleConvKernel final : public GpuKernel {
 public:
  static Fit fit(const Task& task, const Gpu& /*gpu*/) {
    const ConvGeometry* g = conv_of(task);
    const auto is_identity = [](const ConvAxis& axis) {
      return axis.taps == 1 && axis.stride == 1 && axis.pad_begin == 0 && axis.in == axis.out;
    };
    return fit_if(g != nullptr && g->in_channels == 1 && std::ranges::all_of(g->axes, is_identity));
  }

  ScaleConvKernel(const Task& task, Gpu& gpu) {
    const ConvGeometry& g = *conv_of(task);
    const int64_t pixels = g.axes[0].in * g.axes[1].in * g.axes[2].in;
    const TensorType type{task.output().dtype, {g.batch, g.groups, g.out_channels, pixels}};
    Expression expression;
    Expression::Term product{.function = input_place(task, 2) ? function_of<scalar::Fma>
                                                              : function_of<scalar::Mul>};
    for (int input = 0; input < arity_of(product.function); ++input) {
      expression.terms.push_back({.kind = Expression::Term::Kind::operand, .index = input});
      product.arguments.at(input) = input;
    }
    expression.terms.push_back(product);
    const auto input_of = [&](const Expression::Term& leaf) {
      const Dims strides =
          leaf.index == 0 ? Dims{g.groups * pixels, pixels, 0, 1} : Dims{0, g.out_channels, 1, 0};
      return FormulaTensor{input_place(task, leaf.index), task.input(leaf.index).type.dtype,
                           strides};
    };
    const FormulaTensor out{Place::output(), type.dtype, dense_strides(type.shape)};
    pass_.emplace(gpu, FormulaPlan(expression, input_of, {out}), type.shape);
  }

  std::string describe() const override { return pass_->describe(); }
  void enqueue(const Launch& launch) override { pass_->enqueue(launch); }

 private:
  std::optional<MapPass> pass_;
};

}  // namespace

KernelEntry conv_scale_kernel() { return KernelEntry::of<ScaleConvKernel>("conv scale"); }
KernelEntry conv_phase_kernel() { return KernelEntry::of<PhaseConvKernel>("conv phase"); }
KernelEntry conv_direct_kernel() { return KernelEntry::of<DirectConvKernel>("conv direct"); }

}  // namespace kingpost::cuda
