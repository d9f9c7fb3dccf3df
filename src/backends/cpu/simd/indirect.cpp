// The micro-kernel for rows that lie anywhere. Each row of a tile has a pointer of its own, and all
// share one index along the depth.
#include "backends/cpu/simd/parts.h"
#include "backends/cpu/simd/tile.h"

namespace kingpost::cpu::KINGPOST_ISA {
namespace {

template <int Rows, int Vectors>
KINGPOST_INLINE void multiply_indirect_tile(const IndirectProduct& p,
                                            const IndirectProduct::Row* rows) {
  Tile<Rows, Vectors> tile;
  const float* a[Rows];
  unroll<Rows>([&](auto r) KINGPOST_LAMBDA {
    a[r] = p.a + rows[r].a;
    const float* start = p.bias != nullptr ? p.bias : p.c + rows[r].c;
    unroll<Vectors>([&](auto v) KINGPOST_LAMBDA { tile.sums[r][v] = load(start + v * lanes); });
  });
  for (const auto *piece = p.pieces, *last = piece + p.piece_count; piece != last; ++piece) {
    const float* b = p.b + piece->b;
    int64_t k = piece->a;
    const int64_t end = k + p.depth;
    const auto step = [&](int index) KINGPOST_LAMBDA {
      tile.template step<Pairs::none>([&](int r) KINGPOST_LAMBDA { return a[r] + k + index; },
                                      b + index * tile_columns, lanes);
    };
    if constexpr (Tile<Rows, Vectors>::unrolls) {
      for (; k + 4 <= end; k += 4, b += 4 * tile_columns) unroll<4>(step);
    }
    for (; k != end; ++k, b += tile_columns) step(0);
  }
  disguise(rows);  // Or the address of every row of c would be kept through the loop.
  unroll<Rows>([&](auto r) KINGPOST_LAMBDA {
    float* c = p.c + rows[r].c;
    unroll<Vectors>([&](auto v) KINGPOST_LAMBDA { store(tile.sums[r][v], c + v * lanes); });
  });
}

template <int Rows, int Vectors>
__attribute__((noinline)) void multiply_indirect_tiles(const IndirectProduct& p, Range rows) {
  for (int64_t row = rows.begin; row < rows.end; row += Rows) {
    multiply_indirect_tile<Rows, Vectors>(p, p.rows + row);
  }
}

template <int Vectors>
KINGPOST_INLINE void multiply_indirect_rows(const IndirectProduct& p) {
  // Four rows of fewer vectors are few sums for their loads.
  constexpr int most_rows = tile_rows == 4 && Vectors < tile_vectors ? 6 : tile_rows;
  // The rows are shared evenly, since a very short tile waits for its sums.
  const int64_t tiles = ceil_div(p.row_count, most_rows);
  const int64_t height = ceil_div(p.row_count, tiles);
  const int64_t tall_rows = (p.row_count - tiles * (height - 1)) * height;
  with_constant<most_rows>(height, [&](auto rows) {
    multiply_indirect_tiles<rows, Vectors>(p, {0, tall_rows});
    if constexpr (rows > 1) multiply_indirect_tiles<rows - 1, Vectors>(p, {tall_rows, p.row_count});
  });
}

void multiply_indirect(const IndirectProduct& p) {
  with_constant<tile_vectors>(ceil_div(p.columns, lanes),
                              [&](auto vectors) { multiply_indirect_rows<vectors>(p); });
}

}  // namespace

void add_indirect(Routines& routines) { routines.multiply_indirect = multiply_indirect; }

}  // namespace kingpost::cpu::KINGPOST_ISA
