#include "backends/cpu/matmul/blocking.h"

#include <numeric>

namespace kingpost::cpu {
namespace {

constexpr int64_t least_slab_rows = 512;
constexpr int64_t most_slab_bytes = 64 << 20;

/// The size of the fewest equal parts, each a multiple of `unit` and about `most` at the most.
int64_t part_size(int64_t total, int64_t most, int64_t unit) {
  const int64_t parts =
      std::max<int64_t>(ceil_div(total, std::max(most / unit, int64_t{1}) * unit), 1);
  return std::max(round_up(ceil_div(total, parts), unit), unit);
}

double product_cycles(const MatmulProblem& p, const Routines& routines) {
  return static_cast<double>(p.batches * p.rows) *
         static_cast<double>(round_up(p.columns, routines.lanes)) *
         static_cast<double>(p.words() * std::ssize(p.rights) + 8) /
         static_cast<double>(2 * routines.lanes);
}

double right_bytes(const MatmulProblem& p, const Cpu& cpu) {
  return 4 * real(round_up(p.columns, cpu.routines.tile_columns)) *
         real(p.words() * std::ssize(p.rights) + 1);
}

}  // namespace

bool MatmulBlocking::right_is_small(const MatmulProblem& p, const Cpu& cpu) {
  return right_bytes(p, cpu) <= real(std::max<int64_t>(cpu.caches.l2, 2 << 20));
}

MatmulBlocking::Limits MatmulBlocking::usual_limits(const MatmulProblem& p, const Cpu& cpu) {
  // Deeper blocks load and store a tile's sums less often. But a strip must leave most of L1 to the
  // panels that go by, and a block be at least two panels wide.
  constexpr int64_t strip_floats = 3072;
  Limits limits;
  const int64_t block_floats = cpu.caches.l2 * limits.l2_sixteenths / 16 / 4;
  limits.block_depth = std::min(strip_floats / cpu.routines.tile_rows,
                                block_floats / (2 * cpu.routines.tile_columns));
  // One vector more than whole panels ends in two narrow tiles, which read as much as wide ones.
  // They would wait for L2, so if the panels are few they should stay in L1.
  const int64_t columns = round_up(p.columns, cpu.routines.lanes);
  const int64_t width = cpu.routines.tile_columns;
  if (columns > width && columns < 3 * width && columns % width == cpu.routines.lanes) {
    limits.block_depth = std::min(
        limits.block_depth, std::max<int64_t>(cpu.caches.l1 / 4 / round_up(columns, width), 128));
  }
  return limits;
}

MatmulBlocking::MatmulBlocking(const MatmulProblem& p, const Cpu& cpu, const Limits& limits) {
  const int64_t tile_rows = cpu.routines.tile_rows;
  const int64_t tile_columns = cpu.routines.tile_columns;
  const int64_t row_bytes = std::max<int64_t>(p.words(), 1) * 4;
  const int64_t wanted = cpu.items_for(product_cycles(p, cpu.routines), 1 << 20);
  const int64_t threads = std::min(wanted, cpu.threads());

  block_depth =
      part_size(p.words(), limits.block_depth,
                p.rights.front().mxfp4 ? Mxfp4Rows::block_elements : Product::least_turn_depth);
  const int64_t l2_columns = cpu.caches.l2 * limits.l2_sixteenths / 16 / (block_depth * 4);

  // Each thread packs the right matrix for itself when it works by rows, so it needs enough of
  // them.
  const bool rows_suffice =
      p.batches >= threads || p.rows >= 64 * threads || p.columns <= tile_columns * threads;
  const bool slab_stays = limits.least_rows * row_bytes <= cpu.caches.l2;
  // Each slab reads a larger one from the last cache, where threads share only ready panels.
  const bool are_ready = std::ranges::all_of(p.rights, &Factor::is_ready);
  const bool shares_right =
      p.rows >= (are_ready ? 256 : 1024) * threads &&
      right_bytes(p, cpu) * real(are_ready ? 1 : cpu.threads()) <= real(cpu.caches.l3) / 2 &&
      slab_stays;
  // With little depth, narrow blocks would write the output in short runs, and wait for that.
  const int64_t close_bytes = p.words() >= 256 ? limits.close_l2s * cpu.caches.l2 : 0;
  by_rows =
      p.after || (limits.prefers_rows && (right_is_small(p, cpu) ? rows_suffice : shares_right));
  // Rows that are a multiple of a page apart would all fall into one set of L1.
  const int64_t most_columns = p.left.outer_stride % 1024 == 0 ? 96 : by_rows ? INT64_MAX : 1024;
  left_in_place = !p.computes_left() && p.left.slot.dtype == DType::f32 &&
                  p.left.depth_stride == 1 && p.left.outer_stride > 0 && p.columns <= most_columns;
  if (by_rows) {
    block_columns = part_size(p.columns, l2_columns, tile_columns);
    column_blocks = ceil_div(p.columns, block_columns);
    const int64_t held_bytes = row_bytes + 4 * (p.after ? p.columns : block_columns);
    const int64_t cached_rows = std::max(cpu.caches.l2 / 4 / held_bytes, 4 * tile_rows);
    const int64_t shared_rows = ceil_div(p.rows, ceil_div(wanted, p.batches));
    // Each slab reads all of the right matrix, and of a transposed left one a piece of every line.
    // Many blocks of depth are worth bringing into L1 only for enough rows.
    const bool reads_far = right_bytes(p, cpu) > real(cpu.caches.l2) / 8 ||
                           p.left.depth_stride != 1 || p.words() > 4 * block_depth;
    const int64_t least_rows = std::min(reads_far ? limits.least_rows / (slab_stays ? 1 : 2) : 0,
                                        ceil_div(p.rows, ceil_div(2 * threads, p.batches)));
    const int64_t rows = std::max(std::min(cached_rows, shared_rows), least_rows);
    // A few slabs must come out even among the threads.
    const int64_t unit = threads / std::gcd(threads, p.batches);
    int64_t slabs = ceil_div(p.rows, round_up(rows, tile_rows));
    if (slabs > unit && slabs < 8 * unit) slabs -= slabs % unit;
    slab_rows = item_rows = round_up(ceil_div(p.rows, slabs), tile_rows);
    items = std::min(wanted, p.batches * ceil_div(p.rows, slab_rows));
    // A narrow block arrives under the arithmetic of the one before, and is used before it leaves.
    if (reads_far && slab_rows * row_bytes <= close_bytes) {
      block_columns = std::min(block_columns, 2 * tile_columns);
      column_blocks = ceil_div(p.columns, block_columns);
    }
    return;
  }

  slab_rows =
      part_size(p.rows, std::clamp(most_slab_bytes / row_bytes, least_slab_rows, limits.slab_rows),
                tile_rows);
  // Narrower blocks read the left operand more often, and shorter items pack the right more often.
  // A left operand that stays close costs little to read again, and then needs its room in L2.
  const bool left_is_close = slab_rows * row_bytes <= close_bytes;
  const int64_t wide = left_is_close ? std::min(2 * tile_columns, l2_columns) : l2_columns;
  const int64_t least_blocks =
      std::min(round_up(ceil_div(p.columns, wide), threads), ceil_div(p.columns, tile_columns));
  block_columns = round_up(ceil_div(p.columns, least_blocks), tile_columns);
  column_blocks = ceil_div(p.columns, block_columns);
  const int64_t row_parts = std::clamp<int64_t>(ceil_div(4 * threads, column_blocks), 1,
                                                std::max<int64_t>(slab_rows / 256, 1));
  item_rows = round_up(ceil_div(slab_rows, row_parts), tile_rows);

  // Each thread's share ends with smaller items, so that none waits long for another.
  const int64_t last_row_parts = std::max(row_parts, std::min<int64_t>(slab_rows / 256, 4));
  for (int64_t block = 0; block < column_blocks; ++block) {
    const bool ends_share =
        threads > 1 && (block + 1) * threads / column_blocks != block * threads / column_blocks;
    const int64_t parts = ends_share ? last_row_parts : row_parts;
    for (int64_t part = 0; part < parts; ++part) slab_items.push_back({block, part, parts});
  }
}

}  // namespace kingpost::cpu
