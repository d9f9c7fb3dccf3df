// How an expression's elements are cut into tiles, and those into blocks.
#pragma once

#include <functional>
#include <vector>

#include "backends/cpu/box.h"
#include "backends/cpu/cpu.h"

namespace kingpost::cpu {

/// A *tile* is some whole lines. A *block* is a part of a tile with two axes: its columns run along
/// the last axis, and its rows along `row_axis`.
///
/// The axes are first put in the order of memory, and merged. If the last is then a reduced one,
/// each row of a block belongs to one line. Otherwise each column does.
///
/// Where those two axes hold few elements, a block also runs along `fold_axis`, which is reduced if
/// and only if the last is. It is then taken together with one of the two as if they were one.
struct ChainTiling {
  struct Work {
    int passes = 1;
    /// The elements that a block should have if its rows are so long, and the most that it may.
    std::function<int64_t(int64_t columns)> block_size{};
    int64_t capacity = 0;
    double cycles_each = 0;
  };

  ChainTiling(const Task& task, const Cpu& cpu, const Work& work);

  Box tile_at(int64_t index) const;
  int64_t lines_in(const Box& box) const;
  /// One of `parts` into which the tile's lines are cut.
  Box part_of(Box box, int64_t part) const;

  Dims shape;
  /// For each of the task's operands, and then for each of its outputs.
  std::vector<Dims> strides;
  int row_axis = 0;
  int fold_axis = -1;
  /// Those of a slot, which has an element for each of a tile's lines.
  Dims slot_strides;
  Dims block, tile;
  int64_t tiles = 1;
  /// Above 1 if there are too few tiles for the threads, which then share each line.
  int64_t parts = 1;
  /// Into how many items the tiles are dealt, if there is one part.
  int64_t items = 1;

 private:
  void order_axes(const Task& task);
  void choose_rows();
  bool cut_folded(const Work& work);
  /// Whether some tensor is contiguous across the rows instead of along them.
  bool transposes() const;
  void cut_map(const Work& work);
  void cut_rows(const Work& work, const Cpu& cpu, int64_t wanted_tiles);
  void cut_columns(const Work& work, const Cpu& cpu);
  bool is_reduced(int axis) const { return line_strides_[axis] == 0; }
  int64_t line_length() const;
  void count_tiles();

  /// Those of a tensor with an element for each line.
  Dims line_strides_;
  Dims tile_counts_;
  int split_axis_ = 0;
};

}  // namespace kingpost::cpu
