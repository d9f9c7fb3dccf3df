// MXFP4 times MXFP4 on int8 dot products. mxfp4/product.cpp describes the method.
//
// Both operands take a block's 16 low nibbles first and then its 16 high ones, which spares
// interleaving them. x86's instruction wants one operand unsigned, so there a's values are raised
// by an offset, and each sum starts from minus that offset times the sum of b's.
//
// Without VNNI, x86 sums half as fast again in 16 bits as in 32. A sum may wrap around on its way,
// as long as it ends in range. By Cauchy and Schwarz it does if the squares of each operand add up
// to less than 2^15, so there a run also ends before they would pass that.
#include "backends/cpu/simd/bytes.h"
#include "backends/cpu/simd/math.h"
#include "backends/cpu/simd/parts.h"

namespace kingpost::cpu::KINGPOST_ISA {
namespace {

constexpr int span_blocks = FoldedProduct::span_blocks;
constexpr int vector_blocks = vector_bytes / block_bytes;
constexpr int block_steps = 8;

constexpr int panel_vectors = registers == 32 || lanes == 8 ? 3 : 2;
constexpr int64_t panel_columns = panel_vectors * lanes;
constexpr int strip_rows = tile_rows < lanes ? tile_rows : lanes;

/// Twice an E2M1 value is at most 12, which still fits a byte when shifted left by 3.
constexpr int most_b_shift = 3;
constexpr int most_a_shift = has_wide_dots ? 3 : 2;
constexpr std::uint32_t a_offset = has_signed_dots ? 0 : 12U << most_a_shift;
constexpr std::uint32_t every_byte = 0x01010101U;

/// 12 plus twice each code's value.
constexpr std::uint8_t raised_values[16] = {12, 13, 14, 15, 16, 18, 20, 24,
                                            12, 11, 10, 9,  8,  6,  4,  0};

/// Half the square of twice each code's value, rounded up.
constexpr std::uint8_t half_squares[16] = {0, 1, 2, 5, 8, 18, 32, 72, 0, 1, 2, 5, 8, 18, 32, 72};
constexpr int most_half_squares = (1 << 14) - 1;

/// Turns codes into offset + (twice their value << shift), with a shift for each lane.
class Expander {
 public:
  KINGPOST_INLINE Expander(Bits shift, std::uint32_t offset)
      : shift_(shift),
        correction_(as<Bytes>(Bits{} + offset * every_byte) -
                    as<Bytes>((Bits{} + 12 * every_byte) << shift)) {}

  KINGPOST_INLINE Bits low(Bits codes) const {
    return as<Bits>(as<Bytes>(look_up(raised_values, codes & 15 * every_byte) << shift_) +
                    correction_);
  }
  KINGPOST_INLINE Bits high(Bits codes) const { return low(codes >> 4); }

 private:
  Bits shift_;
  Bytes correction_;
};

/// The scales of some rows, one row in each lane, cut into runs of blocks that each fold into one.
template <int Vectors>
struct Runs {
  /// Bit k is set if a run ends before block k.
  std::uint64_t ends = 0;
  /// Whether every exponent is so small that two of them add up to that of a normal number.
  bool moderate = true;
  Ints shifts[span_blocks][Vectors];

  /// Writes, for each block, the power of two that its folded values are to be multiplied by.
  /// Unless it `measures` the squares, it takes them to be as large as they can be.
  KINGPOST_INLINE Runs(const Mxfp4Rows& rows, int most_shift, bool measures,
                       Vector (*exponents)[Vectors]) {
    read_scales(rows);
    if constexpr (!has_wide_dots) add_squares(rows, measures);
    for (int64_t first = 0, end = 0; first < rows.blocks; first = end) {
      Ints least[Vectors];
      end = extend(first, rows.blocks, most_shift, least);
      ends |= std::uint64_t{1} << end;
      unroll<Vectors>([&](auto v) KINGPOST_LAMBDA {
        const Vector exponent = least[v] == not_a_number
                                    ? splat(__builtin_nanf(""))
                                    : __builtin_convertvector(least[v] - 128, Vector);
        const Ints extreme = (least[v] < 128 - 63) | (least[v] > 128 + 63);
        const auto real_rows = static_cast<std::int32_t>(rows.rows < 64 ? rows.rows : 64);
        if (any_negative(extreme & (lane_numbers() + v * int{lanes} < real_rows))) moderate = false;
        for (int64_t block = first; block < end; ++block) {
          shifts[block][v] -= least[v];
          exponents[block][v] = exponent;
        }
      });
    }
  }

 private:
  /// Stands for the scale 255, far enough from the others never to share their run.
  static constexpr int not_a_number = 511;

  KINGPOST_INLINE void read_scales(const Mxfp4Rows& rows) {
    for (int v = 0; v < Vectors; ++v) {
      for (int64_t first = 0; first < rows.blocks; first += vector_bytes) {
        Vector words[lanes];
        load_turned(rows.scales + v * lanes * rows.pitch + first, rows.pitch, rows.rows - v * lanes,
                    rows.blocks - first, words);
        for (int word = 0; word < lanes && first + 4 * word < rows.blocks; ++word) {
          unroll<4>([&](auto byte) KINGPOST_LAMBDA {
            const auto scale = as<Ints>(as<Bits>(words[word]) >> (8 * byte) & 255U);
            shifts[first + 4 * word + byte][v] = scale == 255 ? Ints{} + not_a_number : scale;
          });
        }
      }
    }
  }

  KINGPOST_INLINE void add_squares(const Mxfp4Rows& rows, bool measures) {
    if (!measures) {
      for (int64_t i = 0; i < rows.blocks * Vectors; ++i) {
        squares_[i / Vectors][i % Vectors] = Ints{} + 16 * half_squares[7];
      }
      return;
    }
    const int64_t pitch = rows.pitch * block_bytes;
    for (int v = 0; v < Vectors; ++v) {
      for (int64_t first = 0; first < rows.blocks; first += vector_blocks) {
        Vector words[lanes];
        load_turned(rows.codes + v * lanes * pitch + first * block_bytes, pitch,
                    rows.rows - v * lanes, (rows.blocks - first) * block_bytes, words);
        unroll<vector_blocks>([&](auto index) KINGPOST_LAMBDA {
          Dots sums{};
          unroll<4>([&](auto word) KINGPOST_LAMBDA {
            const auto codes = as<Bits>(words[4 * index + word]);
            add_dots(sums,
                     look_up(half_squares, codes & 15 * every_byte) +
                         look_up(half_squares, codes >> 4 & 15 * every_byte),
                     Bits{} + every_byte);
          });
          const Ints low = as<Ints>(sums) & 0xffff;
          const Ints high = as<Ints>(sums) >> 16;
          squares_[first + index][v] = low > high ? low : high;
        });
      }
    }
  }

  /// Returns the end of the longest run from `first`, and sets its least scales.
  KINGPOST_INLINE int64_t extend(int64_t first, int64_t blocks, int most_shift, Ints* least) const {
    Ints most[Vectors];
    [[maybe_unused]] Ints squares[Vectors];
    unroll<Vectors>([&](auto v) KINGPOST_LAMBDA {
      least[v] = most[v] = shifts[first][v];
      if constexpr (!has_wide_dots) squares[v] = squares_[first][v];
    });
    for (int64_t block = first + 1; block < blocks; ++block) {
      Ints lower[Vectors];
      Ints slack{};
      unroll<Vectors>([&](auto v) KINGPOST_LAMBDA {
        const Ints scale = shifts[block][v];
        lower[v] = scale < least[v] ? scale : least[v];
        most[v] = scale > most[v] ? scale : most[v];
        slack |= lower[v] + most_shift - most[v];
        if constexpr (!has_wide_dots) {
          // A shift that the mask changes ends the run anyway.
          squares[v] = (squares[v] << 2 * ((least[v] - lower[v]) & 3)) +
                       (squares_[block][v] << 2 * ((scale - lower[v]) & 3));
          slack |= most_half_squares - squares[v];
        }
      });
      if (any_negative(slack)) return block;
      unroll<Vectors>([&](auto v) KINGPOST_LAMBDA { least[v] = lower[v]; });
    }
    return blocks;
  }

  /// The larger sum of `half_squares` that a block adds to either half of a lane.
  Ints squares_[has_wide_dots ? 1 : span_blocks][Vectors];
};

/// Only as many blocks of `steps` exist as the span has.
struct alignas(64) Panel {
  std::uint64_t ends;
  bool moderate;
  Vector exponents[span_blocks][panel_vectors];
  /// a's offset times the sum of the values before each block.
  Dots offsets[span_blocks + 1][panel_vectors];
  alignas(64) Bits steps[span_blocks][block_steps * panel_vectors];
};

int64_t panel_bytes(int64_t blocks) {
  return static_cast<int64_t>(sizeof(Panel) - (span_blocks - blocks) * sizeof(Panel::steps[0]));
}

KINGPOST_INLINE void fold_vector(const Mxfp4Rows& rows, const Runs<panel_vectors>& runs, int v,
                                 Panel& panel) {
  const int64_t pitch = rows.pitch * block_bytes;
  Dots offset{};
  panel.offsets[0][v] = offset;
  for (int64_t first = 0; first < rows.blocks; first += vector_blocks) {
    const std::uint8_t* codes = rows.codes + v * lanes * pitch + first * block_bytes;
    if (first % 4 == 0) {
      for (int64_t r = lanes; r < 2 * lanes; ++r) prefetch(codes, r * pitch);
    }
    Vector words[lanes];
    load_turned(codes, pitch, rows.rows - v * lanes, (rows.blocks - first) * block_bytes, words);
    unroll<vector_blocks>([&](auto index) KINGPOST_LAMBDA {
      const int64_t block = first + index;
      if (block >= rows.blocks) return;
      const Expander expander(as<Bits>(runs.shifts[block][v]), 0);
      Dots sums[2] = {};
      unroll<block_steps>([&](auto step) KINGPOST_LAMBDA {
        const auto word = as<Bits>(words[4 * index + step % 4]);
        const Bits values = step < 4 ? expander.low(word) : expander.high(word);
        panel.steps[block][step * panel_vectors + v] = values;
        add_dots(sums[step % 2], Bits{} + a_offset * every_byte, values);
      });
      offset += sums[0] + sums[1];
      panel.offsets[block + 1][v] = offset;
    });
  }
}

void fold_panels(const Mxfp4Rows& b, int64_t a_rows, void* out) {
  const bool measures = a_rows > 8;  // For fewer rows, shorter runs cost less than that does.
  for (int64_t first = 0; first < b.rows; first += panel_columns) {
    const Mxfp4Rows rows = b.part({first, b.rows}, {0, b.blocks});
    Panel& panel = *reinterpret_cast<Panel*>(static_cast<char*>(out) +
                                             first / panel_columns * panel_bytes(b.blocks));
    for (int64_t r = panel_columns; r < 2 * panel_columns; ++r) {
      prefetch(rows.scales, r * rows.pitch);
    }
    const Runs<panel_vectors> runs(rows, most_b_shift, measures, panel.exponents);
    panel.ends = runs.ends;
    panel.moderate = runs.moderate;
    for (int v = 0; v < panel_vectors && v * lanes < rows.rows; ++v) {
      fold_vector(rows, runs, v, panel);
    }
  }
}

/// A vector's width of rows of a. They are broadcast a word at a time, so they need no transpose.
struct alignas(64) Group {
  std::uint32_t words[lanes * 2 * span_blocks * 4];  ///< [row][low or high][block][word]
  Vector exponents[span_blocks][1];
  std::uint64_t ends;
  bool moderate;
};

KINGPOST_INLINE void fold_group(const Mxfp4Rows& a, Group& group) {
  Runs<1> runs(a, most_a_shift, true, group.exponents);
  group.ends = runs.ends;
  group.moderate = runs.moderate;
  // Byte i of a row's word is the shift of a vector's block i.
  Bits shifts[span_blocks / vector_blocks];
  for (int64_t block = 0; block < a.blocks; ++block) {
    const Bits shift = as<Bits>(runs.shifts[block][0]) << (block % vector_blocks * 8);
    Bits& word = shifts[block / vector_blocks];
    word = block % vector_blocks == 0 ? shift : word | shift;
  }
  const auto places = as<Bits>(lane_numbers() / 4 * 8);
  for (int64_t r = 0; r < round_up(a.rows, strip_rows); ++r) {
    // The rows that pad a strip repeat the last one.
    const int64_t row = r < a.rows ? r : a.rows - 1;
    const std::uint8_t* codes = a.codes + row * a.pitch * block_bytes;
    for (int64_t first = 0; first < a.blocks; first += vector_blocks) {
      const Expander expander((Bits{} + shifts[first / vector_blocks][row]) >> places & 255U,
                              a_offset);
      const Bits word = load_bytes(codes + first * block_bytes, (a.blocks - first) * block_bytes);
      const Bits halves[2] = {expander.low(word), expander.high(word)};
      unroll<2>([&](auto half) KINGPOST_LAMBDA {
        std::memcpy(&group.words[((2 * r + half) * span_blocks + first) * 4], &halves[half],
                    sizeof word);
      });
    }
  }
}

template <int Rows, int Vectors>
struct DotTile {
  Dots sums[Rows][Vectors];

  template <class Body>
  KINGPOST_INLINE void each(Body body) {
    unroll<Rows * Vectors>([&](auto i) KINGPOST_LAMBDA {
      body(sums[i / Vectors][i % Vectors], i / Vectors, i % Vectors);
    });
  }

  KINGPOST_INLINE void start(const Dots* offsets_before, const Dots* offsets_after) {
    each([=](Dots& sum, int, int v)
             KINGPOST_LAMBDA { sum = offsets_before[v] - offsets_after[v]; });
  }

  KINGPOST_INLINE void add_block(const std::uint32_t* a, const Bits* b) {
    unroll<block_steps>([=, this](auto step) KINGPOST_LAMBDA {
      add_step(a + step / 4 * span_blocks * 4 + step % 4, b + step * panel_vectors);
    });
  }

  KINGPOST_INLINE void add_step(const std::uint32_t* a, const Bits* b) {
    constexpr int a_pitch = 2 * span_blocks * 4;
#if defined(__AVX2__) && !defined(__AVX512F__)
    if constexpr (Vectors == 3) {
      // Twelve sums leave four registers, so the last of b is read again for each row.
      const Bits b0 = b[0];
      const Bits b1 = b[1];
#pragma GCC unroll 4
      for (int r = 0; r < Rows; ++r) {
        asm volatile(
            "vpbroadcastd %3, %%ymm14\n"
            "vpmaddubsw %4, %%ymm14, %%ymm15\n"
            "vpaddw %%ymm15, %0, %0\n"
            "vpmaddubsw %5, %%ymm14, %%ymm15\n"
            "vpaddw %%ymm15, %1, %1\n"
            "vpmaddubsw %6, %%ymm14, %%ymm15\n"
            "vpaddw %%ymm15, %2, %2"
            : "+x"(sums[r][0]), "+x"(sums[r][1]), "+x"(sums[r][2])
            : "m"(a[r * a_pitch]), "x"(b0), "x"(b1), "m"(b[2])
            : "xmm14", "xmm15");
      }
      return;
    }
#endif
    each([=](Dots& sum, int r, int v)
             KINGPOST_LAMBDA { add_dots(sum, Bits{} + a[r * a_pitch], b[v]); });
  }

  /// Finishing needs spare registers. Left to itself, the compiler would free them in the loop too.
  KINGPOST_INLINE void put_away(DotTile& copy) {
    each([&](Dots& sum, int r, int v) KINGPOST_LAMBDA { copy.sums[r][v] = sum; });
    if constexpr (registers == 16) asm volatile("" : "+m"(copy));
  }

  template <bool Adds, bool Moderate>
  KINGPOST_INLINE void finish(const float* a_exponents, const Vector* b_exponents, float* c,
                              int64_t pitch) {
    disguise(pitch);  // Or the address of every vector of c would be kept through the loop.
    Vector a_powers[Rows];
    Vector b_powers[Vectors];
    unroll<Rows>([&](auto r)
                     KINGPOST_LAMBDA { a_powers[r] = power_of_two(splat(a_exponents[r])); });
    unroll<Vectors>([&](auto v) KINGPOST_LAMBDA { b_powers[v] = power_of_two(b_exponents[v]); });
    each([&](Dots& sum, int r, int v) KINGPOST_LAMBDA {
      const Vector total = __builtin_convertvector(total_of(sum), Vector);
      const Vector value = Moderate ? total * b_powers[v] * a_powers[r]
                                    : times_power_of_two(total, b_exponents[v] + a_exponents[r]);
      float* place = c + r * pitch + v * lanes;
      store(Adds ? load(place) + value : value, place);
    });
  }
};

template <int Rows, int Vectors>
__attribute__((noinline)) void multiply_runs(const FoldedProduct& p, const Group& group,
                                             int64_t row, const Panel& panel, float* c) {
  Mxfp4Prefetcher& ahead = row == 0 ? *p.a_ahead : *p.b_ahead;
  bool adds = p.adds;
  for (int r = 0; r < Rows && adds; ++r) {
    for (int v = 0; v < Vectors; ++v) prefetch(c + r * p.c_pitch, v * vector_bytes);
  }
  int64_t block = 0;
  for (std::uint64_t ends = group.ends | panel.ends; ends != 0; ends &= ends - 1, adds = true) {
    const int64_t first = block;
    const int64_t end = __builtin_ctzll(ends);
    DotTile<Rows, Vectors> tile;
    tile.start(panel.offsets[first], panel.offsets[end]);
    do {
      (block % 2 == 0 ? ahead.codes : ahead.scales).turn();
      tile.add_block(&group.words[row * 2 * span_blocks * 4 + block * 4], panel.steps[block]);
    } while (++block < end);
    DotTile<Rows, Vectors> done;
    tile.put_away(done);

    const float* a_exponents = reinterpret_cast<const float*>(group.exponents[first]) + row;
    const Vector* b_exponents = panel.exponents[first];
    with_constant<2>(adds ? 2 : 1, [&](auto way) KINGPOST_LAMBDA {
      if (lanes < 16 && group.moderate && panel.moderate) {
        done.template finish<way == 2, true>(a_exponents, b_exponents, c, p.c_pitch);
      } else {
        done.template finish<way == 2, false>(a_exponents, b_exponents, c, p.c_pitch);
      }
    });
  }
}

template <int Rows>
KINGPOST_INLINE void multiply_rows(const FoldedProduct& p, const Group& group, int64_t row) {
  const char* panel = static_cast<const char*>(p.b);
  for (int64_t column = 0; column < p.columns; column += panel_columns) {
    const int64_t left = p.columns - column;
    with_constant<panel_vectors>(
        left < panel_columns ? ceil_div(left, lanes) : panel_vectors, [&](auto vectors) {
          multiply_runs<Rows, vectors>(p, group, row, *reinterpret_cast<const Panel*>(panel),
                                       p.c + row * p.c_pitch + column);
        });
    panel += panel_bytes(p.a.blocks);
  }
}

void multiply_folded(const FoldedProduct& p) {
  Group group;
  fold_group(p.a, group);
  for (int64_t row = 0; row < p.a.rows; row += strip_rows) {
    if (p.a.rows - row <= 2) {
      multiply_rows<2>(p, group, row);
    } else {
      multiply_rows<strip_rows>(p, group, row);
    }
  }
}

int64_t spin_dots(int64_t rounds) {
  constexpr int chains = registers - 6;
  volatile std::uint32_t unknown = 0x03010201;
  Bits a = Bits{} + unknown;
  const Bits b = Bits{} + unknown;
  Dots sums[chains];
  unroll<chains>([&](auto i) KINGPOST_LAMBDA { sums[i] = as<Dots>(Bits{} + unknown); });
  for (int64_t round = 0; round < rounds; ++round) {
    unroll<chains>([&](auto i) KINGPOST_LAMBDA {
      disguise(a);
      add_dots(sums[i], a, b);
    });
  }
  unroll<chains>([&](auto i) KINGPOST_LAMBDA { unknown = sums[i][0]; });
  return rounds * chains * vector_bytes * 2;
}

}  // namespace

void add_folded(Routines& routines) {
  routines.folded = {
      lanes,       strip_rows,  panel_columns,   has_wide_dots ? 8 * lanes : 6 * lanes,
      panel_bytes, fold_panels, multiply_folded, spin_dots};
}

}  // namespace kingpost::cpu::KINGPOST_ISA
