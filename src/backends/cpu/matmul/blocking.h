// How the tiled matmul cuts up a problem. tiled.cpp describes the method.
#pragma once

#include "backends/cpu/matmul/problem.h"

namespace kingpost::cpu {

struct MatmulBlocking {
  /// Some rows of a slab, against one block of columns.
  struct Item {
    int64_t column_block;
    int64_t row_part;
    int64_t row_parts;
  };

  /// What the tuner may change.
  struct Limits {
    int64_t block_depth = 0;
    /// The share of L2 for a block of the right matrix. The next one, on its way in, takes as much.
    int64_t l2_sixteenths = 6;
    /// Enough rows that packing a block of the right matrix costs under one percent.
    int64_t slab_rows = 2048;
    /// The same for working by rows, where there are rows enough for the threads.
    int64_t least_rows = 128;
    /// Whether to work by rows where that is expected to be faster, and not only where it must.
    bool prefers_rows = true;
    /// A slab of up to this many times L2 meets blocks of only two panels.
    int64_t close_l2s = 3;
  };

  static Limits usual_limits(const MatmulProblem& p, const Cpu& cpu);

  MatmulBlocking(const MatmulProblem& p, const Cpu& cpu, const Limits& limits);

  /// Whether a thread can keep a whole packed right matrix close, and so work on whole rows.
  static bool right_is_small(const MatmulProblem& p, const Cpu& cpu);

  /// Whether an item is some whole rows. If not, it is one block of columns of some rows.
  bool by_rows = false;

  /// Whether the tiles read the left operand where it lies, because packing it would not pay.
  bool left_in_place = false;

  int64_t block_depth = 0;
  int64_t block_columns = 0;
  int64_t column_blocks = 0;
  /// Rows whose left operand is packed at once.
  int64_t slab_rows = 0;
  /// Rows in one item.
  int64_t item_rows = 0;
  /// With `by_rows`, how many items the slabs of all matrices are shared among.
  int64_t items = 0;
  /// Otherwise, the items of each slab.
  std::vector<Item> slab_items;
};

}  // namespace kingpost::cpu
