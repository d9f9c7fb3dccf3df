// MXFP4 to and from floats: quantising, expanding, and products with float activations.
#include "backends/cpu/simd/bytes.h"
#include "backends/cpu/simd/parts.h"

namespace kingpost::cpu::KINGPOST_ISA {
namespace {

constexpr int64_t block_elements = Mxfp4Rows::block_elements;
/// A piece is a vector's width of bytes, which become two vectors.
constexpr int block_pieces = block_bytes / lanes;

struct ScaleValues {
  float of[256];

  constexpr ScaleValues() : of() {
    of[0] = 0x1p-127F;
    for (int scale = 1; scale < 255; ++scale) of[scale] = 2 * of[scale - 1];
    of[255] = __builtin_nanf("");
  }
};
constexpr ScaleValues scale_values;

constexpr float code_values[16] = {0.0F,  0.5F,  1,  1.5F,  2,  3,  4,  6,
                                   -0.0F, -0.5F, -1, -1.5F, -2, -3, -4, -6};

#if defined(__aarch64__)
/// The same in bf16.
constexpr struct {
  std::uint16_t of[16];
} code_halves{{0x0000, 0x3f00, 0x3f80, 0x3fc0, 0x4000, 0x4040, 0x4080, 0x40c0, 0x8000, 0xbf00,
               0xbf80, 0xbfc0, 0xc000, 0xc040, 0xc080, 0xc0c0}};
#endif

/// The values of the codes in the low four bits of each lane, times a scale and a constant.
class Decoder {
 public:
  KINGPOST_INLINE explicit Decoder(float scale, float factor = 1)
      : table_((lanes < 8 ? splat(factor) : load(code_values) * factor) * scale) {}

  KINGPOST_INLINE Vector operator()(Bits codes) const {
#if defined(__AVX512F__)
    return _mm512_maskz_permutexvar_ps(0xffff, as<__m512i>(codes), table_);
#elif defined(__AVX2__)
    const Vector size = _mm256_permutevar8x32_ps(table_, as<__m256i>(codes));
    return as<Vector>(as<Bits>(size) | (codes >> 3 << 31));
#elif defined(__aarch64__)
    // The two high bytes of each value, which are all that it has.
    const Bits places = (codes & 15U) * 0x02020000U + 0x0100ffffU;
    return table_ * as<Vector>(vqtbl2q_u8(as<uint8x16x2_t>(code_halves), as<uint8x16_t>(places)));
#else
    codes &= 15U;
    return table_ * Vector{code_values[codes[0]], code_values[codes[1]], code_values[codes[2]],
                           code_values[codes[3]]};
#endif
  }

 private:
  Vector table_;
};

KINGPOST_INLINE Bits encode(Vector x) {
  const Vector size = min(abs(x), splat(6));
  const auto bits = as<Bits>(size);
  const Bits normal = ((bits + 0x1fffffU + (bits >> 22 & 1U)) >> 22) - 252U;
  // Next to 2^22, floats are a half apart, as the codes below 1 are, so the addition rounds.
  const Bits small = as<Bits>(size + 0x1p22F) & 3U;
  return (size < 1.0F ? small : normal) | (as<Bits>(x) >> 28 & 8U);
}

KINGPOST_INLINE std::uint8_t quantize_block(In x, std::uint8_t* codes) {
  // As integers, magnitudes keep their order, and NaN is above infinity.
  const auto larger = [](Vector a, Vector b)
                          KINGPOST_LAMBDA { return as<Ints>(a) > as<Ints>(b) ? a : b; };
  Vector values[2 * block_pieces];
  Vector most{};
  unroll<2 * block_pieces>([&](auto i) KINGPOST_LAMBDA {
    values[i] = load(x, i * lanes);
    most = larger(abs(values[i]), most);
  });
  const auto exponent = static_cast<int>(as<std::uint32_t>(reduce(most, larger)) >> 23);
  if (exponent == 255) {
    std::memset(codes, 0, block_bytes);
    return 255;
  }
  const int scale = exponent > 2 ? exponent - 2 : 0;
  const float inverse = scale_values.of[254 - scale];
  unroll<block_pieces>([&](auto piece) KINGPOST_LAMBDA {
    Vector& even = values[2 * piece];
    Vector& odd = values[2 * piece + 1];
    unzip(even, odd);
    const auto bytes =
        __builtin_convertvector(encode(even * inverse) | encode(odd * inverse) << 4, LaneBytes);
    std::memcpy(codes + piece * lanes, &bytes, sizeof bytes);
  });
  return static_cast<std::uint8_t>(scale);
}

void quantize(In x, int64_t blocks, std::uint8_t* codes, std::uint8_t* scales) {
  with_type_of(x, [&](In source) KINGPOST_LAMBDA {
    for (int64_t block = 0; block < blocks; ++block) {
      scales[block] = quantize_block(source + block * block_elements, codes + block * block_bytes);
    }
  });
}

void dequantize(const Mxfp4Rows& row, Out out) {
  with_type_of(out, [&](Out target) KINGPOST_LAMBDA {
    for (int64_t block = 0; block < row.blocks; ++block) {
      const Decoder decode(scale_values.of[row.scales[block]]);
      unroll<block_pieces>([&](auto piece) KINGPOST_LAMBDA {
        const int64_t byte = block * block_bytes + piece * lanes;
        const Bits codes = load_extended(row.codes + byte);
        Vector first = decode(codes);
        Vector second = decode(codes >> 4);
        zip(first, second);
        store(first, target, 2 * byte);
        store(second, target, 2 * byte + lanes);
      });
    }
  });
}

void expand_panels(const Mxfp4Rows& b, float* out, int64_t panel_pitch) {
  const int64_t pitch = b.pitch * block_bytes;
  const Decoder decode(1, 1 / Mxfp4Rows::headroom);
  for (int64_t row = 0; row < b.rows; row += lanes) {
    float* place = out + row / tile_columns * panel_pitch + row % tile_columns;
    for (int64_t first = 0; first < b.blocks; first += lanes / 4) {
      Vector words[lanes];
      load_turned(b.codes + row * pitch + first * block_bytes, pitch, b.rows - row,
                  (b.blocks - first) * block_bytes, words);
      for (int64_t block = first; block < first + lanes / 4 && block < b.blocks; ++block) {
        float factors[lanes] = {};
        for (int64_t r = 0; r < lanes && row + r < b.rows; ++r) {
          factors[r] = scale_values.of[b.scales[(row + r) * b.pitch + block]];
        }
        const Vector scale = load(factors);
        unroll<block_elements>([&](auto k) KINGPOST_LAMBDA {
          const auto word = as<Bits>(words[(block - first) * 4 + k / 8]);
          store(decode(word >> (k % 8 * 4)) * scale, place + k * tile_columns);
        });
        place += block_elements * tile_columns;
      }
    }
  }
}

#if defined(__AVX2__) && !defined(__AVX512F__)

/// For each scale, the low and the high bytes of every code's value over the headroom, in bf16,
/// which is exact.
struct ScaledBytes {
  alignas(32) std::uint8_t of[256][2][16];

  constexpr ScaledBytes() : of() {
    for (int scale = 0; scale < 256; ++scale) {
      for (int code = 0; code < 16; ++code) {
        const double size = scale == 255 ? 0
                                         : double{code_values[code % 8]} / Mxfp4Rows::headroom *
                                               scale_values.of[scale];
        const std::uint32_t magnitude =
            scale == 255 ? 0x7fc0U
                         : __builtin_bit_cast(std::uint32_t, static_cast<float>(size)) >> 16;
        of[scale][0][code] = static_cast<std::uint8_t>(magnitude);
        of[scale][1][code] = static_cast<std::uint8_t>(magnitude >> 8 | (code & 8) << 4);
      }
    }
  }
};
constexpr ScaledBytes scaled_bytes;

/// Calls body(i, values) for the vectors of one block. AVX2 looks bytes up far faster than words.
template <class Body>
KINGPOST_INLINE void decode_block(const std::uint8_t* codes, std::uint8_t scale, Body body) {
  const __m256i twice =
      _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(codes)));
  const Bits nibbles = as<Bits>(twice) >> Bits{0, 0, 0, 0, 4, 4, 4, 4} & 0x0f0f0f0fU;
  const auto low = as<__m256i>(look_up(scaled_bytes.of[scale][0], nibbles));
  const auto high = as<__m256i>(look_up(scaled_bytes.of[scale][1], nibbles));
  const Bits pairs[] = {as<Bits>(_mm256_unpacklo_epi8(low, high)),
                        as<Bits>(_mm256_unpackhi_epi8(low, high))};
  unroll<4>([&](auto i) KINGPOST_LAMBDA {
    body(i, as<Vector>(i % 2 == 0 ? pairs[i / 2] << 16 : pairs[i / 2] & 0xffff0000U));
  });
}

/// Which of two vectors' elements `decode_block` puts in place i.
constexpr int decoded_element(int i) { return i % 4 * 4 + i / 4; }

#else

template <class Body>
KINGPOST_INLINE void decode_block(const std::uint8_t* codes, std::uint8_t scale, Body body) {
  const Decoder decode(scale_values.of[scale], 1 / Mxfp4Rows::headroom);
  unroll<2 * block_pieces>([&](auto i) KINGPOST_LAMBDA {
    body(i, decode(load_extended(codes + i / 2 * lanes) >> (i % 2 * 4)));
  });
}

constexpr int decoded_element(int i) { return i % lanes * 2 + i / lanes; }

#endif

void order_as_decoded(float* x, int64_t count) {
  for (int64_t i = 0; i < count; i += 2 * lanes) {
    const Vector first = load(x + i);
    const Vector second = load(x + i + lanes);
    store(shuffle(first, second, [](int lane) { return decoded_element(lane); }), x + i);
    store(shuffle(first, second, [](int lane) { return decoded_element(lanes + lane); }),
          x + i + lanes);
  }
}

template <int Rows, int Columns>
KINGPOST_INLINE void dot_mxfp4_block(const ThinProduct& p, const Mxfp4Rows& w, int64_t row,
                                     int64_t column) {
  const float* x = p.x + row * p.x_pitch;
  const Mxfp4Rows rows = w.part({column, column + Columns}, {0, w.blocks});
  // Even and odd vectors have sums of their own if registers allow.
  constexpr int chains = Rows * Columns * 4 <= registers ? 2 : 1;
  Vector sums[Rows][Columns][chains] = {};
  for (int64_t block = 0; block < rows.blocks; ++block) {
    // The rows of the next call lie end to end, and this walks through them once.
    prefetch(rows.codes, (Columns * rows.pitch + Columns * block) * block_bytes);
    unroll<Columns>([&](auto j) KINGPOST_LAMBDA {
      const int64_t index = j * rows.pitch + block;
      decode_block(rows.codes + index * block_bytes, rows.scales[index],
                   [&](auto i, Vector values) KINGPOST_LAMBDA {
                     unroll<Rows>([&](auto r) KINGPOST_LAMBDA {
                       sums[r][j][i % chains] +=
                           load(x + r * p.x_pitch + block * block_elements + i * lanes) * values;
                     });
                   });
    });
  }
  unroll<Rows>([&](auto r) KINGPOST_LAMBDA {
    unroll<Columns>([&](auto j) KINGPOST_LAMBDA {
      const Vector sum = chains == 2 ? sums[r][j][0] + sums[r][j][chains - 1] : sums[r][j][0];
      p.c[(row + r) * p.c_pitch + column + j] = sum_of_lanes(sum) * Mxfp4Rows::headroom;
    });
  });
}

void thin_mxfp4_dots(const ThinProduct& p, const Mxfp4Rows& w) {
  constexpr int pass_rows = 4;
  constexpr int together = registers / 8;
  for (int64_t column = 0; column < p.columns;) {
    const bool whole = column + together <= p.columns;
    for (int64_t row = 0; row < p.rows; row += pass_rows) {
      with_constant<pass_rows>(p.rows - row < pass_rows ? p.rows - row : pass_rows, [&](auto rows) {
        if (whole) return dot_mxfp4_block<rows, together>(p, w, row, column);
        dot_mxfp4_block<rows, 1>(p, w, row, column);
      });
    }
    column += whole ? together : 1;
  }
}

}  // namespace

void add_mxfp4(Routines& routines) {
  routines.quantize_mxfp4 = quantize;
  routines.dequantize_mxfp4 = dequantize;
  routines.expand_mxfp4_panels = expand_panels;
  routines.order_as_decoded = order_as_decoded;
  routines.thin_mxfp4_dots = thin_mxfp4_dots;
}

}  // namespace kingpost::cpu::KINGPOST_ISA
