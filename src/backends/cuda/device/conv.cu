// Convolution by phase. In a transposed one, the outputs that are equal modulo the stride use the
// same taps; an ordinary one has a single phase. Each is a dense product: output channels by
// pixels, over input channels and those taps. No inserted zero is multiplied, and nothing is
// scattered or unfolded in memory.
//
// Each thread of a block owns one pixel of the tile, whose inputs it gathers and whose outputs it
// stores. Neighbouring blocks are the phases of one region, so their stores meet in the L2 cache.
#include "backends/cuda/device/conv.h"

#include "backends/cuda/device/access.cuh"

namespace kingpost::cuda {
namespace {

/// One output pixel.
struct Pixel {
  Phase phases[3];
  int at[3];  ///< Its index within the phase.
  int64_t sample;
  int64_t out;  ///< Its offset within a channel.
};

/// A pixel's input, which is -1 outside the tensor, and the tap that goes with it.
struct Contact {
  int64_t input;
  int64_t tap;
};

/// Counts through a phase's taps.
struct TapCursor {
  int index[3] = {0, 0, 0};

  __device__ __forceinline__ void advance(const Pixel& pixel) {
    if (++index[2] < pixel.phases[2].taps) return;
    index[2] = 0;
    if (++index[1] < pixel.phases[1].taps) return;
    index[1] = 0;
    ++index[0];
  }

  __device__ __forceinline__ Contact contact(const ConvParams& p, const Pixel& pixel) const {
    Contact found{0, 0};
    bool inside = pixel.sample < p.batch;
    for_each<3>([&](int a) {
      const ConvParams::Axis& axis = p.axes[a];
      const int input = pixel.at[a] * axis.input_stride + pixel.phases[a].first_input -
                        index[a] * axis.input_step;
      inside = inside && input >= 0 && input < axis.in;
      found.input = found.input * axis.in + (inside ? input : 0);
      found.tap = found.tap * axis.taps + pixel.phases[a].first_tap + index[a] * axis.tap_step;
    });
    return {inside ? found.input : -1, found.tap};
  }
};

__device__ __forceinline__ int64_t tap_count(const Pixel& pixel) {
  return int64_t{pixel.phases[0].taps} * pixel.phases[1].taps * pixel.phases[2].taps;
}

__device__ __forceinline__ int64_t input_start(const ConvParams& p, int64_t sample, int64_t group) {
  return (sample * p.groups + group) * p.in_channels * p.in_pixels;
}

__device__ __forceinline__ float direct_sum(const ConvParams& p, const Pixel& pixel, int64_t group,
                                            int64_t channel) {
  const int64_t x = input_start(p, pixel.sample, group);
  const int64_t w = group * p.w_strides.group + channel * p.w_strides.out_channel;
  float sum = 0;
  TapCursor cursor;
#pragma unroll 1
  for (int64_t left = tap_count(pixel); left > 0; --left, cursor.advance(pixel)) {
    const Contact contact = cursor.contact(p, pixel);
    if (contact.input < 0) continue;
    const Line inputs{shifted(p.x, x + contact.input).data, p.x.dtype, p.in_pixels};
    const Line weights{shifted(p.w, w + contact.tap * p.w_strides.tap).data, p.w.dtype,
                       p.w_strides.in_channel};
#pragma unroll 4
    for (int64_t c = 0; c < p.in_channels; ++c) {
      sum = fmaf(load_element(inputs, c), load_element(weights, c), sum);
    }
  }
  return sum;
}

__device__ __forceinline__ void store_output(const ConvParams& p, const Pixel& pixel, int64_t group,
                                             int64_t channel, float sum) {
  const int64_t own = group * p.out_channels + channel;
  if (p.bias.data != nullptr) sum += load_element(p.bias, own);
  store_element(p.out, (pixel.sample * p.groups * p.out_channels + own) * p.out_pixels + pixel.out,
                sum);
}

__global__ void __launch_bounds__(stream_threads)
    direct_conv(const __grid_constant__ ConvParams p) {
  Pixel pixel{};
  pixel.sample = thread_in_grid();
  pixel.out = peel(pixel.sample, p.out_pixels);
  const int64_t channel = peel(pixel.sample, p.out_channels);
  const int64_t group = peel(pixel.sample, p.groups);
  if (pixel.sample >= p.batch) return;
  int64_t rest = pixel.out;
  for_each<3>([&](int i) {
    const ConvParams::Axis& axis = p.axes[2 - i];
    const auto position = static_cast<int>(i == 2 ? rest : peel(rest, axis.out));
    pixel.at[2 - i] = position / axis.stride;
    pixel.phases[2 - i] = axis.phases[position % axis.stride];
  });
  store_output(p, pixel, group, channel, direct_sum(p, pixel, group, channel));
}

/// A block's tile, this thread's pixel in it, and the next step to load.
template <int Channels, int Pixels, int Depth>
class PhaseTile {
 public:
  __device__ __forceinline__ explicit PhaseTile(const ConvParams& p) : p_(p), group_(blockIdx.x) {
    int phase[3];
    int64_t pixels = p.batch;
    for_each<3>([&](int i) {
      phase[2 - i] = static_cast<int>(peel(group_, p.axes[2 - i].phase_count));
      pixel_.phases[2 - i] = p.axes[2 - i].phases[phase[2 - i]];
      pixels *= pixel_.phases[2 - i].outputs;
    });
    channel_ = peel(group_, (p.out_channels + Channels - 1) / Channels) * Channels;
    const int64_t first = peel(group_, p.pixel_tiles) * Pixels;
    pixel_.sample = first + thread_in_block() % Pixels;
    for_each<3>([&](int i) {
      pixel_.at[2 - i] = static_cast<int>(peel(pixel_.sample, pixel_.phases[2 - i].outputs));
    });
    for_each<3>([&](int a) {
      pixel_.out = pixel_.out * p.axes[a].out + phase[a] + pixel_.at[a] * p.axes[a].stride;
    });
    steps_ = first < pixels ? tap_count(pixel_) * ((p.in_channels + Depth - 1) / Depth) : 0;
    contact_ = cursor_.contact(p, pixel_);
  }

  __device__ __forceinline__ int64_t steps() const { return steps_; }

  /// The step's first input for this pixel, and how many channels follow it.
  __device__ __forceinline__ int64_t input_offset() const {
    return input_start(p_, pixel_.sample, group_) + in_channel_ * p_.in_pixels + contact_.input;
  }
  __device__ __forceinline__ int inputs() const {
    return contact_.input < 0 ? 0 : present(in_channel_, p_.in_channels, Depth);
  }

  /// Starts the copy of the step's weights, as `Depth` rows.
  template <class T>
  __device__ __forceinline__ void request_weights(T* to, int pitch) const {
    constexpr int piece = 16 / sizeof(T);
    constexpr int pieces = Channels / piece;
    const T* from = static_cast<const T*>(p_.w.data) + group_ * p_.w_strides.group +
                    contact_.tap * p_.w_strides.tap + in_channel_ * p_.w_strides.in_channel +
                    channel_;
    for_each<(Depth * pieces + ConvParams::threads - 1) / ConvParams::threads>([&](int round) {
      const int i = round * ConvParams::threads + thread_in_block();
      if (i >= Depth * pieces) return;
      start_copy<16>(to + i / pieces * pitch + i % pieces * piece,
                     from + i / pieces * p_.w_strides.in_channel + i % pieces * piece);
    });
  }

  __device__ __forceinline__ void advance() {
    in_channel_ += Depth;
    if (in_channel_ < p_.in_channels) return;
    in_channel_ = 0;
    cursor_.advance(pixel_);
    contact_ = cursor_.contact(p_, pixel_);
  }

  /// Stores the sums, which lie in shared memory as [channel][pixel].
  __device__ __forceinline__ void store(const float* sums, int pitch) const {
    __syncthreads();
    if (pixel_.sample >= p_.batch) return;
    const int channels = present(channel_, p_.out_channels, Channels);
#pragma unroll 1
    for (int i = thread_in_block() / Pixels; i < channels; i += ConvParams::threads / Pixels) {
      float sum = sums[i * pitch + thread_in_block() % Pixels];
      // A weight that is not finite may have met the zeros around the input.
      if (isnan(sum)) sum = direct_sum(p_, pixel_, group_, channel_ + i);
      store_output(p_, pixel_, group_, channel_ + i, sum);
    }
  }

 private:
  const ConvParams& p_;
  int64_t group_;
  int64_t channel_ = 0;
  int64_t in_channel_ = 0;
  int64_t steps_ = 0;
  Pixel pixel_{};
  TapCursor cursor_;
  Contact contact_{};
};

constexpr int f32_conv_stages = 4;

/// Inputs and weights arrive by asynchronous copies, three steps ahead. A thread sums four pixels
/// of several channels.
template <int Channels, int Pixels>
__global__ void __launch_bounds__(ConvParams::threads, 3)
    f32_conv(const __grid_constant__ ConvParams p) {
  constexpr int depth = ConvParams::f32_depth;
  constexpr int stages = f32_conv_stages;
  constexpr int across = Pixels / 4;
  constexpr int own_channels = Channels * across / ConvParams::threads;
  constexpr int sharers = ConvParams::threads / Pixels;
  const int thread = thread_in_block();
  auto* memory = reinterpret_cast<float*>(shared_memory());
  const auto stage = [&](int64_t step) {
    return memory + step % stages * depth * (Pixels + Channels);
  };
  PhaseTile<Channels, Pixels, depth> tile(p);
  const auto request = [&](int64_t step) {
    if (step < tile.steps()) {
      const auto* x = static_cast<const float*>(p.x.data);
      const int inputs = tile.inputs();
      const int64_t offset = tile.input_offset();
      for_each<depth / sharers>([&](int i) {
        const int c = i * sharers + thread / Pixels;
        start_copy<4>(stage(step) + c * Pixels + thread % Pixels,
                      x + (c < inputs ? offset + c * p.in_pixels : 0), c < inputs);
      });
      tile.request_weights(stage(step) + depth * Pixels, Channels);
      tile.advance();
    }
    commit_copies();
  };

  float sums[own_channels][4]{};
#pragma unroll 1
  for (int64_t step = 1 - stages; step < tile.steps(); ++step) {
    await_copies<stages - 2>();
    __syncthreads();
    request(step + stages - 1);
    if (step < 0) continue;
    const float* inputs = stage(step) + thread % across * 4;
    const float* weights = stage(step) + depth * Pixels + thread / across * own_channels;
    for_each<depth>([&](int c) {
      float x[4];
      float w[own_channels];
      load_quad(inputs + c * Pixels, x);
      if constexpr (own_channels % 4 == 0) {
        for_each<own_channels / 4>(
            [&](int i) { load_quad(weights + c * Channels + 4 * i, w + 4 * i); });
      } else {
        for_each<own_channels>([&](int i) { w[i] = weights[c * Channels + i]; });
      }
      for_each<4 * own_channels>(
          [&](int i) { sums[i / 4][i % 4] = fmaf(w[i / 4], x[i % 4], sums[i / 4][i % 4]); });
    });
  }
  __syncthreads();
  for_each<own_channels>([&](int i) {
    store_quad(memory + (thread / across * own_channels + i) * Pixels + thread % across * 4,
               sums[i]);
  });
  tile.store(memory, Pixels);
}

constexpr int tensor_conv_side = 64;
// In elements, each padded so that eight rows use every bank once.
constexpr int input_pitch = ConvParams::tensor_depth + 8;
constexpr int weight_pitch = tensor_conv_side + 8;
constexpr int tensor_conv_stage =
    tensor_conv_side * input_pitch + ConvParams::tensor_depth * weight_pitch;

/// A thread gathers 16 channels of its pixel in registers, a step ahead, which also transposes
/// them. Each warp sums 32 channels by 32 pixels.
template <DType Type>
__global__ void __launch_bounds__(ConvParams::threads, 3)
    tensor_conv(const __grid_constant__ ConvParams p) {
  using Bits = std::uint16_t;
  constexpr int side = tensor_conv_side;
  const int thread = thread_in_block();
  const int lane = thread % warp_size;
  const int warp_channel = thread / warp_size / 2 * 32;
  const int warp_pixel = thread / warp_size % 2 * 32;
  const int first_input = thread / side * 16;
  const auto stage = [](int64_t step) {
    return reinterpret_cast<Bits*>(shared_memory()) + step % 2 * tensor_conv_stage;
  };
  PhaseTile<side, side, ConvParams::tensor_depth> tile(p);

  float sums[2][4][4]{};
  uint32_t gathered[16]{};
#pragma unroll 1
  for (int64_t step = -1; step < tile.steps(); ++step) {
    if (step >= 0) {
      uint32_t pairs[8];
      for_each<8>([&](int i) { pairs[i] = gathered[2 * i] | gathered[2 * i + 1] << 16; });
      Bits* to = stage(step) + thread % side * input_pitch + first_input;
      for_each<2>([&](int i) { store_quad(to + 8 * i, pairs + 4 * i); });
    }
    await_copies<0>();
    __syncthreads();
    if (step + 1 < tile.steps()) {
      const auto* x = static_cast<const Bits*>(p.x.data);
      const int inputs = tile.inputs() - first_input;
      const int64_t offset = tile.input_offset() + first_input * p.in_pixels;
      for_each<16>([&](int c) { gathered[c] = c < inputs ? x[offset + c * p.in_pixels] : 0; });
      tile.request_weights(stage(step + 1) + side * input_pitch, weight_pitch);
      tile.advance();
    }
    commit_copies();
    if (step < 0) continue;
    const Bits* inputs = stage(step) + (warp_pixel + lane % 8) * input_pitch + lane / 8 * 8;
    const Bits* weights = stage(step) + side * input_pitch +
                          (lane / 16 * 8 + lane % 8) * weight_pitch + warp_channel +
                          lane / 8 % 2 * 8;
    uint32_t b[4][4];
    for_each<4>([&](int n) { load_matrices(b[n], inputs + 8 * n * input_pitch); });
    for_each<4>([&](int i) {
      const int k = i / 2;
      const int m = i % 2;
      uint32_t a[4];
      load_matrices<true>(a, weights + 16 * k * weight_pitch + 16 * m);
      for_each<4>(
          [&](int n) { multiply_fragments<Type>(sums[m][n], a, b[n][2 * k], b[n][2 * k + 1]); });
    });
  }
  __syncthreads();
  auto* results = reinterpret_cast<float*>(shared_memory());
  static_assert(side * weight_pitch * 4 <= 2 * tensor_conv_stage * 2);
  for_each<16>([&](int i) {
    const int m = i / 8;
    const int n = i / 2 % 4;
    const int lower = i % 2;
    float* to = results + (warp_channel + 16 * m + 8 * lower + lane / 4) * weight_pitch;
    as<float2>(to + warp_pixel + 8 * n + lane % 4 * 2) = {sums[m][n][2 * lower],
                                                          sums[m][n][2 * lower + 1]};
  });
  tile.store(results, weight_pitch);
}

template <int Channels, int Pixels>
ConvTile f32_tile_of() {
  constexpr int floats = f32_conv_stages * ConvParams::f32_depth * (Channels + Pixels);
  static_assert(floats >= Channels * Pixels);
  return {entry<ConvParams, f32_conv<Channels, Pixels>>(), Channels, Pixels, 4 * floats};
}

}  // namespace

Entry<ConvParams> direct_conv_entry() { return entry<ConvParams, direct_conv>(); }

ConvTile f32_conv_tile(int index) {
  switch (index) {
    case 0: return f32_tile_of<64, 64>();
    case 1: return f32_tile_of<32, 128>();
    case 2: return f32_tile_of<32, 64>();
    default: return f32_tile_of<16, 64>();
  }
}

ConvTile tensor_conv_tile(DType dtype) {
  return {dtype == DType::f16 ? entry<ConvParams, tensor_conv<DType::f16>>()
                              : entry<ConvParams, tensor_conv<DType::bf16>>(),
          tensor_conv_side, tensor_conv_side, 2 * tensor_conv_stage * 2};
}

}  // namespace kingpost::cuda
