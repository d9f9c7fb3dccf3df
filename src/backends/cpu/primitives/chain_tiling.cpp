#include "backends/cpu/primitives/chain_tiling.h"

#include <array>
#include <cstdlib>
#include <numeric>

namespace kingpost::cpu {
namespace {

/// A tile's slots stay in L1 up to this many lines.
constexpr int64_t most_lines = 1024;
/// The elements of a tile that the next pass is to find in L1.
constexpr int64_t elements_in_l1 = 8192;

/// The largest piece, of at most `most`, that cuts `size` evenly into whole cache lines.
int64_t even_piece(int64_t size, int64_t most) {
  if (size <= most) return size;
  return round_up(ceil_div(size, ceil_div(size, std::max<int64_t>(most / 16, 1) * 16)), 16);
}

/// Rows go through the routines 16 at a time where they can.
int64_t whole_strips(int64_t rows) { return rows > 16 ? rows / 16 * 16 : rows; }

Dims with_leading(int64_t first, const Dims& rest) {
  Dims dims{first};
  for (const int64_t each : rest) dims.push_back(each);
  return dims;
}

}  // namespace

ChainTiling::ChainTiling(const Task& task, const Cpu& cpu, const Work& work)
    : shape(task.epilogue.shape) {
  order_axes(task);
  choose_rows();
  block = shape;
  for (int axis = 0; axis < shape.rank(); ++axis) block[axis] = 1;
  tile = block;
  for (int axis = 0; axis < shape.rank(); ++axis) tile[axis] = is_reduced(axis) ? shape[axis] : 1;

  const double cycles = work.cycles_each * real(element_count(shape));
  const int64_t wanted = cpu.items_for(cycles, element_count(shape));
  if (cut_folded(work)) {
    for (const int axis : {fold_axis, row_axis, -1}) tile[axis] = std::max(tile[axis], block[axis]);
  } else if (!task.epilogue.reduces()) {
    cut_map(work);
  } else if (is_reduced(shape.rank() - 1)) {
    cut_rows(work, cpu, wanted);
  } else {
    cut_columns(work, cpu);
  }
  count_tiles();
  items = std::min(wanted, tiles);

  for (int axis = 0; axis < shape.rank(); ++axis) {
    const auto pieces = [&](int each) {
      return is_reduced(each) ? ceil_div(shape[each], block[each]) : 0;
    };
    if (pieces(axis) > pieces(split_axis_)) split_axis_ = axis;
  }
  const int64_t threads = std::min(wanted, cpu.threads());
  if (task.epilogue.reduces() && tiles % threads != 0 && tiles < 4 * threads) {
    parts = std::min(ceil_div(std::min(wanted, 4 * threads), tiles * threads) * threads,
                     ceil_div(shape[split_axis_], block[split_axis_]));
  }
}

/// By the strides of the first tensor that has every element: an output, or else an operand.
void ChainTiling::order_axes(const Task& task) {
  for (const Operand& operand : task.operands) {
    strides.push_back(broadcast_strides(operand.type.shape, operand.strides, shape));
  }
  for (const std::optional<Output>& output : task.outputs) {
    strides.push_back(broadcast_strides(output.value().shape, output.value().strides, shape));
  }
  const auto is_whole = [&](const Dims& each) {
    return std::ranges::count(each, 0) == std::ranges::count(shape, 1);
  };
  const auto outputs = strides.begin() + std::ssize(task.operands);
  auto leader = std::find_if(outputs, strides.end(), is_whole);
  if (leader == strides.end()) leader = std::ranges::find_if(strides, is_whole);
  const Dims leading = leader == strides.end() ? dense_strides(shape) : *leader;

  // Of axes with one stride, as a window has, the longer goes last.
  std::array<int64_t, Dims::max_rank> axes{};
  const std::span order(axes.data(), shape.rank());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t axis) {
    return std::pair(-std::abs(leading[static_cast<int>(axis)]), shape[static_cast<int>(axis)]);
  });
  const Dims reduced = permuted(task.epilogue.reduced_shape, Dims(order));
  shape = permuted(shape, Dims(order));
  for (Dims& each : strides) each = permuted(each, Dims(order));
  strides.push_back(broadcast_strides(reduced, dense_strides(reduced), shape));
  merge_axes(shape, strides);
  line_strides_ = strides.back();
  strides.pop_back();
  if (shape.rank() > 1 && std::ranges::count(line_strides_, 0) < shape.rank()) return;
  shape = with_leading(1, shape);
  line_strides_ = with_leading(1, line_strides_);
  for (Dims& each : strides) each = with_leading(0, each);
}

void ChainTiling::choose_rows() {
  const int last = shape.rank() - 1;
  const bool reduces = std::ranges::count(line_strides_, 0) != 0;
  constexpr int64_t few = 4;
  row_axis = -1;
  for (int axis = last - 1; axis >= 0; --axis) {
    if (reduces && is_reduced(axis) == is_reduced(last)) continue;
    if (row_axis < 0 || (shape[row_axis] < few && shape[axis] > shape[row_axis])) row_axis = axis;
  }
  // A transposed tensor is read a square at a time.
  for (const Dims& each : strides) {
    const auto unit = static_cast<int>(std::ranges::find(each, 1) - each.begin());
    if (!reduces && std::abs(each[last]) > 1 && unit < last) row_axis = unit;
  }
}

int64_t ChainTiling::line_length() const {
  int64_t length = 1;
  for (int axis = 0; axis < shape.rank(); ++axis) length *= is_reduced(axis) ? shape[axis] : 1;
  return length;
}

bool ChainTiling::cut_folded(const Work& work) {
  constexpr int64_t small_plane = 1024;
  constexpr int64_t folded_block = 8192;
  const int last = shape.rank() - 1;
  const int64_t size = std::min(folded_block, work.capacity);
  const int64_t plane = shape[row_axis] * shape[last];
  if (plane >= small_plane || 2 * plane > size) return false;
  for (int axis = 0; axis < last; ++axis) {
    if (axis != row_axis && is_reduced(axis) == is_reduced(last)) fold_axis = axis;
  }
  if (fold_axis < 0) return false;
  block[last] = shape[last];
  block[row_axis] = shape[row_axis];
  const int64_t planes = size / plane;
  block[fold_axis] = std::min(planes > 8 ? planes / 8 * 8 : planes, shape[fold_axis]);
  return true;
}

bool ChainTiling::transposes() const {
  return std::ranges::any_of(
      strides, [&](const Dims& each) { return each[row_axis] == 1 && std::abs(each[-1]) > 1; });
}

void ChainTiling::cut_map(const Work& work) {
  // A transposed tensor is read in runs of several cache lines, into a block that stays in L1.
  constexpr int64_t square = 128;
  const int64_t size =
      transposes() ? std::min(square * square / 2, work.capacity) : work.block_size(shape[-1]);
  block[-1] = transposes() ? std::min(shape[-1], square) : even_piece(shape[-1], size);
  block[row_axis] = whole_strips(std::clamp<int64_t>(size / block[-1], 1, shape[row_axis]));
  tile = block;
}

void ChainTiling::cut_rows(const Work& work, const Cpu& cpu, int64_t wanted_tiles) {
  const int64_t size = work.block_size(shape[-1]);
  if (transposes() && shape[-1] * 16 > size) {  // A strip of rows uses whole cache lines.
    const int64_t most = std::min<int64_t>(work.capacity, 4096);
    tile[row_axis] = block[row_axis] = std::min<int64_t>({shape[row_axis], 16, most / 16});
    block[-1] = even_piece(shape[-1], most / block[row_axis]);
    return;
  }
  block[-1] = even_piece(shape[-1], size);
  const int64_t outer = element_count(shape) / line_length() / shape[row_axis];
  int64_t lines = std::min(most_lines, ceil_div(shape[row_axis], ceil_div(wanted_tiles, outer)));
  // The next pass is to find the tile in L1, or else in L2, unless that would leave a block small.
  const int64_t rows = std::clamp<int64_t>(size / block[-1], 1, shape[row_axis]);
  const int64_t fewest = std::min(
      rows, std::max<int64_t>(cpu.caches.l2 / 8 / line_length(), ceil_div(512, block[-1])));
  if (work.passes > 1) lines = std::min(lines, elements_in_l1 / line_length());
  lines = std::max(lines, fewest);
  block[row_axis] = whole_strips(std::min(rows, lines));
  tile[row_axis] = lines / block[row_axis] * block[row_axis];
}

void ChainTiling::cut_columns(const Work& work, const Cpu& cpu) {
  // Enough rows to repay the f64 totals, and runs along memory that are still long.
  constexpr int64_t least_rows = 16;
  constexpr int64_t least_columns = 128;
  const int64_t in_l2 = std::max(cpu.caches.l2 / 2 / 4 / line_length(), least_columns);
  tile[-1] = even_piece(shape[-1], std::min(work.passes > 1 ? in_l2 : most_lines, most_lines));
  const int64_t size = work.block_size(tile[-1]);
  block[-1] = even_piece(tile[-1], size / std::min(least_rows, shape[row_axis]));
  block[row_axis] = std::clamp<int64_t>(size / block[-1], 1, shape[row_axis]);
}

void ChainTiling::count_tiles() {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    tile_counts_.push_back(ceil_div(shape[axis], tile[axis]));
  }
  tiles = element_count(tile_counts_);
  Dims lines = tile;
  for (int axis = 0; axis < shape.rank(); ++axis) lines[axis] = is_reduced(axis) ? 1 : tile[axis];
  slot_strides = dense_strides(lines);
  for (int axis = 0; axis < shape.rank(); ++axis) slot_strides[axis] *= is_reduced(axis) ? 0 : 1;
}

int64_t ChainTiling::lines_in(const Box& box) const {
  int64_t lines = 1;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    lines += (box.end[axis] - box.begin[axis] - 1) * slot_strides[axis];
  }
  return lines;
}

Box ChainTiling::tile_at(int64_t index) const {
  Box box{unravel(index, tile_counts_), shape};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    box.begin[axis] *= tile[axis];
    box.end[axis] = std::min(box.begin[axis] + tile[axis], shape[axis]);
  }
  return box;
}

Box ChainTiling::part_of(Box box, int64_t part) const {
  const Range range = even_part(shape[split_axis_], parts, part, block[split_axis_]);
  box.begin[split_axis_] = range.begin;
  box.end[split_axis_] = range.end;
  return box;
}

}  // namespace kingpost::cpu
