// Loops in which each output depends on one or two elements of each input, besides those of the
// scalar functions.
#include "backends/cpu/simd/access.h"
#include "backends/cpu/simd/bytes.h"
#include "backends/cpu/simd/math.h"
#include "backends/cpu/simd/parts.h"
#include "backends/cpu/simd/permute.h"

namespace kingpost::cpu::KINGPOST_ISA {
namespace {

/// Prefetches far enough to cover the latency of memory, and to cross the page boundaries at which
/// the hardware's prefetcher stops. Loops that read several streams share that distance among them.
template <int Streams>
KINGPOST_INLINE Vector load_ahead(In from, int64_t index, int64_t count) {
  constexpr int64_t bytes_in_flight = 2048;
  prefetch(from.data, index * element_size(from.dtype) + bytes_in_flight / Streams);
  return load(from, index, count);
}

void affine(In x, float scale, float shift, Out out, int64_t total) {
  with_type_of(x, [=](In from) KINGPOST_LAMBDA {
    with_type_of(out, [=](Out to) KINGPOST_LAMBDA {
      for_vectors(total, to, [=](int64_t i, int64_t count) KINGPOST_LAMBDA {
        store(load_ahead<1>(from, i, count) * scale + shift, to, i, count);
      });
    });
  });
}

void spread_rows(const Grid& from, int64_t rows, int64_t columns, float* to) {
  const auto* row = static_cast<const float*>(from.data);
  const int64_t pitch = from.pitch;
  with_constant<4>(ceil_div(columns, lanes), [&](auto vectors) KINGPOST_LAMBDA {
    const auto each_row = [&](auto vector_at) KINGPOST_LAMBDA {
      for (float* const end = to + rows * columns; to != end; to += columns, row += pitch) {
        prefetch(row, 4 * prefetch_bytes);
        unroll<vectors>([&](auto v) KINGPOST_LAMBDA { store(vector_at(v), to + v * lanes); });
      }
    };
    const int64_t rest = columns & (lanes - 1);
    const auto loaded = [&](int v) KINGPOST_LAMBDA {
      return v + 1 < vectors || rest == 0 ? load(row + v * lanes) : load(row + v * lanes, rest);
    };
    if (from.step == 0) return each_row([&](int) KINGPOST_LAMBDA { return splat(*row); });
    each_row(loaded);
  });
}

using LaneBytes = std::int8_t __attribute__((vector_size(lanes)));

void widen_bytes(In from, float* to, int64_t total) {
  const std::int32_t kept_bits = from.dtype == DType::i8 ? -1 : 0xff;
  const Vector most = splat(from.dtype == DType::boolean ? 1 : 255);
  for_vectors(total, [&](int64_t i, int64_t count) KINGPOST_LAMBDA {
    LaneBytes bytes{};
    std::memcpy(&bytes, static_cast<const char*>(from.data) + i, count);
#if defined(__AVX512F__)
    const auto wide = as<Ints>(_mm512_maskz_cvtepi8_epi32(0xffff, as<__m128i>(bytes)));
#elif defined(__AVX2__)
    const auto wide = as<Ints>(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(as<int64_t>(bytes))));
#else
    const Ints wide = __builtin_convertvector(bytes, Ints);
#endif
    store(min(__builtin_convertvector(wide & kept_bits, Vector), most), to + i, count);
  });
}

void dequantize_fp8(const std::uint8_t* codes, const Fp8Layout& fp8, Out out, int64_t total) {
  const Fp8Layout layout = fp8;
  const auto least = as<float>((128 - layout.bias - layout.fraction_bits) << 23);
  const int infinite_code = layout.has_infinity ? layout.largest_code + 1 : -1;
  const int lone_nan = layout.has_minus_zero ? -1 : 128;
  for_vectors(total, out, [&](int64_t i, int64_t count) KINGPOST_LAMBDA {
    std::uint8_t part[lanes] = {};
    if (count != lanes) copy_few<lanes, 1>(part, codes + i, count);
    const auto code = as<Ints>(load_extended(count == lanes ? codes + i : part));
    const Ints size = code & 127;
    Vector value =
        size < 1 << layout.fraction_bits
            ? __builtin_convertvector(size, Vector) * least
            : as<Vector>((size << (23 - layout.fraction_bits)) + ((127 - layout.bias) << 23));
    value = size > layout.largest_code || code == lone_nan ? splat(__builtin_nanf("")) : value;
    value = size == infinite_code ? splat(__builtin_inff()) : value;
    store(as<Vector>(as<Bits>(value) | as<Bits>(code) >> 7 << 31), out, i, count);
  });
}

void narrow_to_bool(const float* from, std::uint8_t* to, int64_t total) {
  for_vectors(total, [&](int64_t i, int64_t count) KINGPOST_LAMBDA {
    const Halves truths = truncate(as<Bits>(load(from + i, count) != 0.0F) & 1U);
    const auto bytes = __builtin_convertvector(truths, LaneBytes);
    std::memcpy(to + i, &bytes, count);
  });
}

template <int Count>
__attribute__((noinline)) void sum_terms(const WeightedSum& weighted) {
  const WeightedSum s = weighted;
  with_known_type(
      [&](auto known) KINGPOST_LAMBDA {
        for (int64_t row = 0; row < s.rows; ++row) {
          const Out out = known(s.out) + row * s.out_pitch;
          for_vectors(s.length, out, [&](int64_t i, int64_t count) KINGPOST_LAMBDA {
            Vector sum = splat(s.shift);
            unroll<Count>([&](auto term) KINGPOST_LAMBDA {
              const In from = known(In{s.terms[term], s.dtype});
              sum += s.weights[term] * load_ahead<2>(from, row * s.term_pitch + i, count);
            });
            store(sum, out, i, count);
          });
        }
      },
      s.out, In{s.terms[0], s.dtype});
}

void weighted_sum(const WeightedSum& sum) {
  with_constant<WeightedSum::most_terms + 1>(sum.count + 1,
                                             [&](auto count) { sum_terms<count - 1>(sum); });
}

struct Pair {
  Vector first, second;
};

KINGPOST_INLINE Pair load_pairs(In first, In second, int64_t index, int64_t count) {
  if (second) return {load_ahead<4>(first, index, count), load_ahead<4>(second, index, count)};
  const int64_t low = 2 * count < lanes ? 2 * count : lanes;
  Pair pair{load_ahead<4>(first, 2 * index, low), load(first, 2 * index + low, 2 * count - low)};
  unzip(pair.first, pair.second);
  return pair;
}

KINGPOST_INLINE void store_pairs(Pair pair, Out first, Out second, int64_t index, int64_t count) {
  if (second) {
    store(pair.first, first, index, count);
    store(pair.second, second, index, count);
    return;
  }
  const int64_t low = 2 * count < lanes ? 2 * count : lanes;
  zip(pair.first, pair.second);
  store(pair.first, first, 2 * index, low);
  store(pair.second, first, 2 * index + low, 2 * count - low);
}

void rotate(const Rotation& rotation) {
  const Rotation r = rotation;
  with_known_type(
      [&](auto known) KINGPOST_LAMBDA {
        for_vectors(r.pairs, known(r.new_q), [&](int64_t i, int64_t count) KINGPOST_LAMBDA {
          const auto [p, q] = load_pairs(known(r.p), known(r.q), i, count);
          const auto [cos, sin] = load_pairs(known(r.cos), known(r.sin), i, count);
          store_pairs({p * cos - q * sin, p * sin + q * cos}, known(r.new_p), known(r.new_q), i,
                      count);
        });
      },
      r.p, r.cos, r.sin);
}

void adamw(const AdamwStep& step) {
  const AdamwStep s = step;
  with_known_type(
      [&](auto known) KINGPOST_LAMBDA {
        for_vectors(s.count, known(s.new_theta), [&](int64_t i, int64_t count) KINGPOST_LAMBDA {
          const Vector g = load_ahead<4>(known(s.gradient), i, count);
          const Vector m = s.beta1 * load_ahead<4>(known(s.m), i, count) + s.one_minus_beta1 * g;
          const Vector v =
              s.beta2 * load_ahead<4>(known(s.v), i, count) + s.one_minus_beta2 * g * g;
          if (s.new_m) store(m, known(s.new_m), i, count);
          if (s.new_v) store(v, known(s.new_v), i, count);
          if (!s.new_theta) return;
          const Vector theta = load_ahead<4>(known(s.theta), i, count);
          const Vector update = s.rate * m / (sqrt(v) * s.root_scale + s.eps);
          store(s.decay * theta - update, known(s.new_theta), i, count);
        });
      },
      s.theta, s.gradient, s.m, s.v);
}

/// One code in each lane, from count / 2 bytes.
KINGPOST_INLINE Vector load_nibbles(const std::uint8_t* codes, int64_t count) {
  std::uint32_t words[2] = {};
  std::memcpy(words, codes, count / 2);
  const Ints lane = lane_numbers();
  const Bits word = lane < 8 ? Bits{} + words[0] : Bits{} + words[1];
  return __builtin_convertvector(as<Ints>(word >> as<Bits>(lane % 8 * 4) & 15U), Vector);
}

void dequantize_u4(const std::uint8_t* codes, In scales, int64_t group, int64_t groups, Out out) {
  with_known_type(
      [&](auto known) KINGPOST_LAMBDA {
        for_vectors(groups, [&](int64_t first, int64_t count) KINGPOST_LAMBDA {
          float factors[lanes];
          store(load(known(scales), first, count), factors);
          for (int64_t g = 0; g < count; ++g) {
            const int64_t start = (first + g) * group;
            for_vectors(group, [&](int64_t i, int64_t width) KINGPOST_LAMBDA {
              const Vector values = load_nibbles(codes + ((start + i) >> 1), width);
              store(values * factors[g], known(out), start + i, width);
            });
          }
        });
      },
      scales, out);
}

}  // namespace

void add_map(Routines& routines) {
  routines.spread_rows = spread_rows;
  routines.dequantize_fp8 = dequantize_fp8;
  routines.widen_bytes = widen_bytes;
  routines.narrow_to_bool = narrow_to_bool;
  routines.affine = affine;
  routines.weighted_sum = weighted_sum;
  routines.rotate = rotate;
  routines.adamw = adamw;
  routines.dequantize_u4 = dequantize_u4;
}

}  // namespace kingpost::cpu::KINGPOST_ISA
