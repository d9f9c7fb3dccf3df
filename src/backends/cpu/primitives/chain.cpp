// Any expression: maps with reductions among them, on tensors of any strides.
//
// A thread takes a tile of whole lines through every pass while it is in cache, so memory is read
// once however many reductions there are. Where the lines are too few for the threads, each pass is
// a parallel loop over parts of them, whose totals are then combined in a fixed order.
#include "backends/cpu/kernels.h"
#include "backends/cpu/primitives/chain_passes.h"
#include "backends/cpu/primitives/chain_tiling.h"
#include "base/error.h"

namespace kingpost::cpu {
namespace {

class Chain final : public CpuKernel {
 public:
  static Fit fit(const Task& task, const Cpu& /*cpu*/) {
    const Expression& expression = task.epilogue;
    const bool is_short =
        expression.terms.size() + expression.kept.size() < BlockProgram::most_terms / 2;
    return fit_if(task.calls.empty() && is_short);
  }

  Chain(const Task& task, Cpu& cpu)
      : CpuKernel(cpu),
        plan_(routines_, task),
        tiling_(task, cpu, work()),
        stream_(cpu.should_stream(bytes_moved(task)) && !plan_.reads_outputs),
        slot_bytes_(round_up(tiling_.lines_in(tiling_.tile_at(0)), 16) * 8 + 2 * cache_line) {
    for (int i = 0; i < std::ssize(task.operands); ++i) operands_.emplace_back(task, i);
    if (tiling_.fold_axis >= 0) {
      std::size_t ports = 0;
      for (const Pass& pass : plan_.passes) {
        ports = std::max(ports, pass.over_elements.ports.size());
      }
      staging_bytes_ = (element_count(tiling_.block) / 8 * 8 + 24) * 8;
      staging_ = thread_areas(static_cast<int64_t>(ports) * staging_bytes_ / 4);
    }
    const int64_t words = plan_.slots * slot_bytes_ / 4;
    slots_ = tiling_.parts == 1 ? thread_areas(words)
                                : shared_areas(words, tiling_.tiles * tiling_.parts);
  }

  std::string describe() const override {
    const ChainTiling& t = tiling_;
    return fmt::format("{} {} over {} tiles of {}{}, in blocks of {} x {}", plan_.passes.size(),
                       plan_.passes.size() == 1 ? "pass" : "passes", t.tiles, to_string(t.tile),
                       t.parts == 1 ? "" : fmt::format(" in {} parts", t.parts),
                       t.block[t.row_axis], t.block[-1]);
  }

  void enqueue(const Launch& launch) override {
    if (tiling_.parts > 1) return run_by_passes(launch);
    for_each(tiling_.items, [&](int64_t item, int thread) {
      char* slots = slots_.at<char>(launch, thread);
      const Range range = even_part(tiling_.tiles, tiling_.items, item);
      for (int64_t index = range.begin; index < range.end; ++index) {
        const Tile tile{launch, tiling_.tile_at(index), slots, slots, thread};
        for (const Pass& pass : plan_.passes) {
          run_over_lines(pass.before, tile);
          run_over_elements(pass, tile);
          hold_totals(pass, tile);
        }
        run_over_lines(plan_.after.value(), tile);
      }
      if (stream_) finish_streaming();
    });
  }

 private:
  using Pass = ChainPasses::Pass;
  using Stage = ChainPasses::Stage;
  using Port = ChainPasses::Port;

  struct Tile {
    const Launch& launch;
    Box box;
    char* held;
    char* totals;
    int thread = 0;
  };

  /// The axes of a block's rows and columns. With an `outer` one, the columns run along two.
  struct Orientation {
    int row = 0;
    int outer = -1;
    int column = 0;
  };

  ChainTiling::Work work() const {
    ChainTiling::Work work{static_cast<int>(plan_.passes.size()), {}, INT64_MAX};
    work.block_size = [this](int64_t columns) {
      int64_t size = INT64_MAX;
      for (const Pass& pass : plan_.passes) {
        size = std::min(size, pass.over_elements.program.best_size(columns));
      }
      return size;
    };
    for (const Pass& pass : plan_.passes) {
      const BlockProgram& program = pass.over_elements.program;
      work.capacity = std::min(work.capacity, program.capacity());
      work.cycles_each += program.cycles();
    }
    return work;
  }

  template <class T>
  T* slot(char* slots, int index) const {
    return reinterpret_cast<T*>(slots + index * slot_bytes_);
  }

  /// The strides of a port, and where its element at an index is.
  std::pair<const Dims&, Out> locate(const Port& port, const Tile& tile, const Dims& at) const {
    const bool is_slot = port.kind == Port::Kind::held || port.kind == Port::Kind::totals;
    const bool is_operand = port.kind == Port::Kind::operand;
    const Dims& strides =
        is_slot ? tiling_.slot_strides
                : tiling_.strides[is_operand ? port.index : operands_.size() + port.index];
    int64_t offset = 0;
    for (int axis = 0; axis < at.rank(); ++axis) {
      offset += (at[axis] - (is_slot ? tile.box.begin[axis] : 0)) * strides[axis];
    }
    void* start =
        is_slot ? slot<char>(port.kind == Port::Kind::held ? tile.held : tile.totals, port.index)
        : is_operand ? const_cast<void*>(operands_[port.index].in(tile.launch).data)
                     : pointer(tile.launch.outputs[port.index]);
    return {strides, Out{start, port.dtype, stream_ && port.kind == Port::Kind::output} + offset};
  }

  /// Runs a stage on the block that starts at `at`, and has at most these extents.
  void run_block(const Stage& stage, const Tile& tile, const Dims& at, const Dims& most,
                 Orientation axes) const {
    const auto extent = [&](int axis) {
      return axis < 0 ? 1 : std::min(most[axis], tile.box.end[axis] - at[axis]);
    };
    const int64_t rows = extent(axes.row);
    const int64_t groups = extent(axes.outer);
    const int64_t inner = extent(axes.column);
    const int64_t columns = groups * inner;
    const std::size_t sources = stage.program.sources().size();
    const auto is_apart = [&](const Dims& strides) {
      return groups > 1 && strides[axes.outer] != inner * strides[axes.column];
    };

    std::array<Grid, BlockProgram::most_terms> grids;  // NOLINT(*-member-init)
    grids.front() = {};  // A stage always has a port, which the compiler cannot tell.
    // Calls move(the port's own grid, the dense one) for each row.
    const auto for_rows = [&](std::size_t i, const Dims& strides, Out start, const auto& move) {
      for (int64_t row = 0; row < (grids[i].pitch == 0 ? 1 : rows); ++row) {
        move(grid_of(Out{start.data, start.dtype} + row * strides[axes.row], strides[axes.outer],
                     strides[axes.column]),
             grid_of(Out{grids[i].at(row, 0), start.dtype}, inner));
      }
    };
    bool scatters = false;
    for (std::size_t i = 0; i < stage.ports.size(); ++i) {
      const auto [strides, start] = locate(stage.ports[i], tile, at);
      const int64_t pitch = axes.row < 0 ? 0 : strides[axes.row];
      if (!is_apart(strides) || stage.ports[i].kind == Port::Kind::totals) {
        const bool is_flat = pitch == columns * strides[axes.column];
        grids[i] = grid_of(start.in_runs_of(is_flat ? rows * columns : columns), pitch,
                           strides[axes.column]);
        continue;
      }
      char* room =
          staging_.at<char>(tile.launch, tile.thread) + static_cast<int64_t>(i) * staging_bytes_;
      grids[i] = grid_of(Out{room, start.dtype}, pitch == 0 ? 0 : columns);
      scatters = scatters || i >= sources;
      if (i >= sources) continue;
      for_rows(i, strides, start, [&](const Grid& own, const Grid& dense) {
        gather_rows(routines_, own, dense, groups, inner);
      });
    }
    stage.program.run(grids.data(), rows, columns);
    for (std::size_t i = sources; scatters && i < stage.ports.size(); ++i) {
      const auto [strides, start] = locate(stage.ports[i], tile, at);
      if (!is_apart(strides) || stage.ports[i].kind == Port::Kind::totals) continue;
      for_rows(i, strides, start, [&](const Grid& own, const Grid& dense) {
        move_block(routines_, dense, own, groups, inner);
      });
    }
  }

  void run_over_lines(const Stage& stage, const Tile& tile) const {
    if (stage.ports.empty()) return;
    const int last = tiling_.shape.rank() - 1;
    const bool is_by_row = tiling_.slot_strides[last] == 0;
    const Orientation axes{.row = is_by_row ? -1 : tiling_.fold_axis,
                           .column = is_by_row ? tiling_.row_axis : last};
    const int axis = axes.row < 0 ? axes.column : axes.row;
    Dims most = tiling_.tile;
    most[axis] = stage.program.capacity() / tiling_.slot_strides[axis];
    for (Dims at = tile.box.begin; at[axis] < tile.box.end[axis]; at[axis] += most[axis]) {
      run_block(stage, tile, at, most, axes);
    }
  }

  void run_over_elements(const Pass& pass, const Tile& tile) const {
    for (const ChainPasses::Total& total : pass.totals) {
      const double identity = identity_of(total.reduction);
      const int64_t bits =
          total.is_integer ? truncated(identity) : std::bit_cast<int64_t>(identity);
      std::fill_n(slot<int64_t>(tile.totals, total.totals_slot),
                  round_up(tiling_.lines_in(tile.box), 16), bits);
    }
    const auto& [begin, end] = tile.box;
    const Dims& block = tiling_.block;
    const int last = block.rank() - 1;
    // It follows the memory, unless totals would then be neither in runs nor by row or column.
    Orientation axes{tiling_.row_axis, tiling_.fold_axis, last};
    const bool has_runs = axes.outer >= 0 &&
                          end[last] - begin[last] == tiling_.slot_strides[axes.outer] &&
                          tiling_.slot_strides[last] != 0 && block[last] >= routines_.lanes &&
                          std::ranges::none_of(pass.totals, &ChainPasses::Total::is_integer);
    if ((pass.totals.empty() || has_runs) && axes.outer >= 0 && axes.outer < axes.row) {
      std::swap(axes.row, axes.outer);
    }
    Dims at = begin;
    for (int axis = last; axis >= 0;) {
      run_block(pass.over_elements, tile, at, block, axes);
      for (axis = last; axis >= 0; --axis) {
        at[axis] += block[axis];
        if (at[axis] < end[axis]) break;
        at[axis] = begin[axis];
      }
    }
  }

  void hold_totals(const Pass& pass, const Tile& tile) const {
    for (const ChainPasses::Total& total : pass.totals) {
      if (total.is_integer) {
        std::copy_n(slot<int64_t>(tile.totals, total.totals_slot), tiling_.lines_in(tile.box),
                    slot<int64_t>(tile.held, total.held_slot));
      } else {
        routines_.round_totals(slot<double>(tile.totals, total.totals_slot),
                               slot<float>(tile.held, total.held_slot), tiling_.lines_in(tile.box));
      }
    }
  }

  /// Combines another part's totals with the tile's own.
  void gather_totals(const Pass& pass, const Tile& tile, char* other) const {
    for (const auto& [reduction, is_integer, index, held] : pass.totals) {
      for (int64_t i = 0; i < tiling_.lines_in(tile.box); ++i) {
        if (is_integer) {
          int64_t& total = slot<int64_t>(tile.totals, index)[i];
          total = combine_integers(reduction, total, slot<int64_t>(other, index)[i]);
        } else {
          double& total = slot<double>(tile.totals, index)[i];
          total = combine_reals(reduction, total, slot<double>(other, index)[i]);
        }
      }
    }
  }

  void run_by_passes(const Launch& launch) const {
    const int64_t parts = tiling_.parts;
    const auto slots_of = [&](int64_t item) { return slots_.at<char>(launch, item); };
    const auto tile_at = [&](int64_t index) {
      return Tile{launch, tiling_.tile_at(index), slots_of(index * parts), slots_of(index * parts)};
    };
    for (const Pass& pass : plan_.passes) {
      for (int64_t index = 0; index < tiling_.tiles; ++index) {
        run_over_lines(pass.before, tile_at(index));
      }
      // Neighbouring items are neighbours in memory, if the tiles lie side by side in each row.
      for_each(tiling_.tiles * parts, [&](int64_t item, int thread) {
        const int64_t index = item % tiling_.tiles;
        const int64_t part = item / tiling_.tiles;
        const Tile tile = tile_at(index);
        run_over_elements(pass, {launch, tiling_.part_of(tile.box, part), tile.held,
                                 slots_of(index * parts + part), thread});
        if (stream_) finish_streaming();
      });
      for (int64_t index = 0; index < tiling_.tiles; ++index) {
        const Tile tile = tile_at(index);
        for (int64_t part = 1; part < parts; ++part) {
          gather_totals(pass, tile, slots_of(index * parts + part));
        }
        hold_totals(pass, tile);
      }
    }
    for (int64_t index = 0; index < tiling_.tiles; ++index) {
      run_over_lines(plan_.after.value(), tile_at(index));
    }
    if (stream_) finish_streaming();
  }

  ChainPasses plan_;
  ChainTiling tiling_;
  bool stream_;
  int64_t slot_bytes_;
  std::vector<Slot> operands_;
  Area slots_;
  /// For each of a folded block's grids, room to make it dense.
  int64_t staging_bytes_ = 0;
  Area staging_;
};

}  // namespace

KernelEntry chain_kernel() {
  return KernelEntry::of<Chain>(
      "chain", feature::reductions | feature::kept_epilogue | feature::strided_outputs);
}

}  // namespace kingpost::cpu
