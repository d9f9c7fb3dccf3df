// The micro-kernel: `Product`, a tile at a time.
//
// There is one copy of the step, and the ways to finish never meet again. Otherwise the compiler
// moves all the sums between registers wherever paths join, which costs as much as ten steps.
#include "backends/cpu/simd/parts.h"
#include "backends/cpu/simd/tile.h"

namespace kingpost::cpu::KINGPOST_ISA {
namespace {

/// How the operands are laid out.
enum class Form { listed, panels, pairs, widened_pairs, unpacked };

constexpr Pairs pairing_of(Form form) {
  return form == Form::pairs           ? Pairs::native
         : form == Form::widened_pairs ? Pairs::widened
                                       : Pairs::none;
}

constexpr float no_bias[8] = {};
constexpr auto as_it_is = [](Vector sum, const float*, int64_t) KINGPOST_LAMBDA { return sum; };

/// Where one strip's operands start.
struct Strip {
  const float* a;
  float* c;
  const float* earlier;
  const float* row_bias;
  int64_t row = 0;
};

constexpr struct MinusZeros {
  constexpr MinusZeros() {
    for (float& value : values) value = -0.0F;
  }
  float values[tile_columns]{};
} minus_zeros;

/// Rows that are added to a tile. Those that are absent are minus zero, which changes nothing.
struct Addend {
  KINGPOST_INLINE Addend(const float* given, int64_t given_pitch, int64_t first)
      : data(given == nullptr ? minus_zeros.values : given + first),
        pitch(given == nullptr ? 0 : given_pitch) {}

  const float* data;
  int64_t pitch;
};

template <int Rows, int Vectors>
KINGPOST_INLINE void store_finished(Tile<Rows, Vectors>& tile, const Product& p, const Strip& strip,
                                    int64_t column, int64_t last) {
  const Finishing& f = *p.finishing;
  const Addend bias(f.bias, 0, column);
  Addend earlier(strip.earlier, p.earlier_pitch, column);
  Addend before(f.before, f.pitch, strip.row * f.pitch + column);
  Addend after(f.after, f.pitch, strip.row * f.pitch + column);
  const float low = f.low;
  const float high = f.high;
  const int64_t c_pitch = p.c_pitch;
  float* c = strip.c + column;
  unroll<Rows>([&](auto r) KINGPOST_LAMBDA {
    unroll<Vectors>([&](auto v) KINGPOST_LAMBDA {
      const int64_t count = v + 1 < Vectors ? lanes : last;
      const auto read = [&](const Addend& addend)
                            KINGPOST_LAMBDA { return load(addend.data + v * lanes, count); };
      const Vector sum = tile.sums[r][v] + read(earlier) + read(bias) + read(before);
      store(min(splat(high), max(splat(low), sum)) + read(after), c + v * lanes, count);
    });
    c += c_pitch;
    earlier.data += earlier.pitch;
    before.data += before.pitch;
    after.data += after.pitch;
  });
}

template <Form Kind, int Rows, int Vectors>
KINGPOST_INLINE void finish_tile(Tile<Rows, Vectors>& tile, const Product& p, const Strip& strip,
                                 int64_t column) {
  float* c = strip.c + column;
  const int64_t left = p.columns - column;
  const int64_t last = left >= Vectors * lanes ? lanes : left & (lanes - 1);
  if constexpr (Kind == Form::listed) return tile.store_rows(p, c, c, lanes, as_it_is);
  if constexpr (Kind == Form::panels || Kind == Form::unpacked) {
    if (p.finishing != nullptr) return store_finished(tile, p, strip, column, last);
  }
  if (strip.earlier == nullptr) {
    if (last == lanes) return tile.store_rows(p, c, c, lanes, as_it_is);
    return tile.store_rows(p, c, c, last, as_it_is);
  }
  const float* earlier = strip.earlier + column;
  if (p.column_scale == nullptr) {
    return tile.store_rows(p, c, earlier, last,
                           [](Vector sum, const float* row, int64_t j)
                               KINGPOST_LAMBDA { return sum + load(row + j); });
  }
  Vector scales[Vectors];
  unroll<Vectors>([&](auto v)
                      KINGPOST_LAMBDA { scales[v] = load(p.column_scale + column + v * lanes); });
  tile.store_rows(p, c, earlier, last,
                  [&](Vector sum, const float* row, int64_t j)
                      KINGPOST_LAMBDA { return sum + load(row + j) * scales[j / lanes]; });
}

template <int Vectors>
KINGPOST_INLINE void prefetch_row(const Product& p, const Strip& strip, int64_t row,
                                  int64_t column) {
  disguise(row);  // Or its addresses would be kept through the loop.
  unroll<ceil_div(Vectors * lanes, 16)>([&](auto line) KINGPOST_LAMBDA {
    prefetch(strip.c + row * p.c_pitch + column, line * 64);
    if (strip.earlier == nullptr) return;
    prefetch(strip.earlier + row * p.earlier_pitch + column, line * 64);
  });
}

/// In panels, `b` is the tile's first vector, and a tile of two vectors may straddle two panels.
template <int Rows, int Vectors, Form Kind>
KINGPOST_INLINE void multiply_tile(const Product& p, const Strip& strip, int64_t column,
                                   const float* b, int64_t b_gap = lanes) {
  constexpr bool listed = Kind == Form::listed;
  const float* a = strip.a;
  disguise(b);
  const std::int32_t* offsets = p.b_offsets;
  const int64_t a_step = listed && Rows < tile_rows ? p.a_step
                         : Kind == Form::unpacked   ? 1
                                                    : tile_rows;
  const int64_t a_pitch = Kind == Form::unpacked ? p.a_pitch : 1;
  const auto step = [&](auto& tile, int index) KINGPOST_LAMBDA {
    // No hardware prefetcher follows a list.
    if (listed && lanes == 8 && Rows == tile_rows && index % 2 == 0) {
      prefetch(b + offsets[Product::offsets_ahead], 32);
    }
    tile.template step<pairing_of(Kind)>([=](int r) KINGPOST_LAMBDA { return a + r * a_pitch; },
                                         listed ? b + *offsets++ : b, b_gap);
    a += a_step;
    if (!listed) b += tile_columns;
  };

  Tile<Rows, Vectors> tile;
  tile.start();
  const float* const end = a + p.depth * a_step;
  const float* const end_of_fours = a + (p.depth & ~3) * a_step;
  const int64_t turn_length = p.turn_depth * a_step;
  // The first turns also fetch the tile's own lines, a row at a time.
  int64_t cold_rows = listed ? 0 : Rows;
  for (const float* turn = p.a_ahead != nullptr ? a : end; a != end_of_fours;) {
    if (a == turn) {
      turn += turn_length;
      p.a_ahead->turn();
      p.b_ahead->turn();
      if (!listed && p.c_ahead != nullptr) p.c_ahead->turn();
      if (cold_rows > 0) [[unlikely]] {
        prefetch_row<Vectors>(p, strip, --cold_rows, column);
      }
    }
    if constexpr (Tile<Rows, Vectors>::unrolls) {
      unroll<4>([&](int index) KINGPOST_LAMBDA { step(tile, index); });
    } else {
#pragma GCC unroll 1
      for (int i = 0; i < 4; ++i) step(tile, 0);
    }
  }
#pragma GCC unroll 1
  while (a != end) step(tile, 0);
  if constexpr (listed) tile.add_bias(strip.row_bias);
  finish_tile<Kind>(tile, p, strip, column);
}

/// Only with a list of offsets can it start from another column.
template <int Rows, Form Kind>
__attribute__((noinline)) void multiply_strip(const Product& p, const Strip& strip,
                                              int64_t column = 0) {
  const int64_t panel_pitch = Kind == Form::listed ? tile_columns : p.b_panel;
  const float* b = p.b + column;
  // A strip of few rows has too few sums to hide the latency of a multiply-add, unless it is wider.
  if constexpr (Kind == Form::listed && Rows <= tile_rows / 2) {
    for (; column + 2 * tile_columns <= p.columns;
         column += 2 * tile_columns, b += 2 * tile_columns) {
      multiply_tile<Rows, 2 * tile_vectors, Kind>(p, strip, column, b);
    }
  }
  for (; p.columns - column > tile_columns - lanes; column += tile_columns, b += panel_pitch) {
    // Two tiles of two vectors are faster than one of three and one of one.
    if (ceil_div(p.columns - column, lanes) == tile_vectors + 1) break;
    multiply_tile<Rows, tile_vectors, Kind>(p, strip, column, b);
  }
  for (int64_t gap = lanes; p.columns - column > lanes; column += 2 * lanes, b += 2 * lanes) {
    multiply_tile<Rows, 2, Kind>(p, strip, column, b, gap);
    if constexpr (Kind != Form::listed) gap = panel_pitch - 2 * lanes;
  }
  if (column < p.columns) multiply_tile<Rows, 1, Kind>(p, strip, column, b);
}

/// Takes whole strips down each whole tile's columns in turn, so that those stay in L1. Returns how
/// many columns it did.
__attribute__((noinline)) int64_t multiply_downwards(const Product& p) {
  int64_t column = 0;
  for (; p.columns - column >= tile_columns && p.columns - column != tile_columns + lanes;
       column += tile_columns) {
    Strip strip{p.a, p.c, nullptr, p.row_bias == nullptr ? no_bias : p.row_bias};
    for (int64_t row = 0; row < p.rows; row += tile_rows) {
      multiply_tile<tile_rows, tile_vectors, Form::listed>(p, strip, column, p.b + column);
      strip.a += p.a_strip;
      strip.c += tile_rows * p.c_pitch;
      if (p.row_bias != nullptr) strip.row_bias += tile_rows;
    }
  }
  return column;
}

/// Four rows of one or two vectors are few sums for their loads. Where a is not packed, a tile can
/// have more rows. Returns how many it did, which may be none.
[[maybe_unused]] __attribute__((noinline)) int64_t multiply_tall(const Product& p,
                                                                 const Strip& strip, int64_t rows) {
  const int64_t vectors = ceil_div(p.columns, lanes);
  if (vectors == 1 && rows >= 8) {
    multiply_tile<8, 1, Form::unpacked>(p, strip, 0, p.b);
    return 8;
  }
  if ((vectors != 2 && vectors != 4) || rows < 6 || rows == 8) return 0;
  for (int64_t half = 0; half < vectors / 2; ++half) {
    multiply_tile<6, 2, Form::unpacked>(p, strip, half * 2 * lanes, p.b + half * 2 * lanes,
                                        half == 0 ? lanes : p.b_panel - 2 * lanes);
  }
  return 6;
}

/// `last` is how many lanes of the last vector are stored.
template <int Vectors>
KINGPOST_INLINE void multiply_shallow_tile(const Product& p, const float* a, const float* b,
                                           float* c, int64_t last) {
  Tile<tile_rows, Vectors> tile;
  tile.start();
  const float* const end = a + p.depth * p.a_step;
  do {
    tile.template step<Pairs::none>([&](int r) KINGPOST_LAMBDA { return a + r * p.a_pitch; }, b,
                                    lanes);
    a += p.a_step;
    b += tile_columns;
  } while (a != end);
  tile.store_rows(p, c, c, last, as_it_is);
}

/// With little depth a tile is soon done, and choosing what to do next would take as long.
bool is_shallow(const Product& p) {
  return p.depth > 0 && p.depth <= Product::most_shallow_depth && p.columns > 0 &&
         p.b_offsets == nullptr && p.pairs == Pairs::none && p.earlier == nullptr &&
         p.a_ahead == nullptr && p.finishing == nullptr;
}

/// It does the whole strips, and returns how many rows that was.
template <int LastVectors>
__attribute__((noinline)) int64_t multiply_shallow(const Product& product) {
  Product p = product;
  // Either layout of a is then three strides.
  const bool is_packed = p.a_pitch == 0;
  p.a_strip = is_packed ? p.a_strip : tile_rows * p.a_pitch;
  p.a_step = is_packed ? tile_rows : 1;
  p.a_pitch = is_packed ? 1 : p.a_pitch;
  for (int64_t strip = 0; strip < p.rows / tile_rows; ++strip) {
    const float* a = p.a + strip * p.a_strip;
    const float* b = p.b;
    float* c = p.c + strip * tile_rows * p.c_pitch;
    for (int64_t left = p.columns; left > tile_columns; left -= tile_columns) {
      multiply_shallow_tile<tile_vectors>(p, a, b, c, lanes);
      b += p.b_panel;
      c += tile_columns;
    }
    if (p.columns % lanes == 0) {
      multiply_shallow_tile<LastVectors>(p, a, b, c, lanes);
    } else {
      multiply_shallow_tile<LastVectors>(p, a, b, c, p.columns & (lanes - 1));
    }
  }
  return p.rows / tile_rows * tile_rows;
}

void multiply(const Product& p) {
  int64_t first = 0;
  if (is_shallow(p)) {
    with_constant<tile_vectors>((p.columns - 1) % tile_columns / lanes + 1,
                                [&](auto vectors) { first = multiply_shallow<vectors>(p); });
  }
  const bool goes_down = p.b_offsets != nullptr && p.rows > tile_rows && p.rows % tile_rows == 0;
  const int64_t done = goes_down ? multiply_downwards(p) : 0;
  for (int64_t row = first, step = 0; row < p.rows; row += step) {
    const Strip strip{p.a + (p.a_pitch != 0 ? row * p.a_pitch : row / tile_rows * p.a_strip),
                      p.c + row * p.c_pitch,
                      p.earlier == nullptr ? nullptr : p.earlier + row * p.earlier_pitch,
                      p.row_bias == nullptr ? no_bias : p.row_bias + row, row};
    if constexpr (tile_rows == 4) {
      const bool is_narrow = p.a_pitch != 0 && p.columns <= 4 * lanes;
      step = is_narrow ? multiply_tall(p, strip, p.rows - row) : 0;
      if (step != 0) continue;
    }
    step = tile_rows;
    with_constant<tile_rows>(p.rows - row < tile_rows ? p.rows - row : tile_rows, [&](auto rows) {
      if (p.b_offsets != nullptr) return multiply_strip<rows, Form::listed>(p, strip, done);
      if (p.a_pitch != 0) return multiply_strip<rows, Form::unpacked>(p, strip);
      if constexpr (lanes == 16) {
        if (p.pairs == Pairs::native) return multiply_strip<rows, Form::pairs>(p, strip);
        if (p.pairs == Pairs::widened) return multiply_strip<rows, Form::widened_pairs>(p, strip);
      }
      multiply_strip<rows, Form::panels>(p, strip);
    });
  }
}

}  // namespace

void add_multiply(Routines& routines) { routines.multiply = multiply; }

}  // namespace kingpost::cpu::KINGPOST_ISA
