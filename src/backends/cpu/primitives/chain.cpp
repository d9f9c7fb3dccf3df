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
    return fit_if(task.calls.empty() && is_short, expression.reduces());
  }

  Chain(const Task& task, Cpu& cpu)
      : CpuKernel(cpu),
        plan_(routines_, task),
        tiling_(task, cpu, work()),
        stream_(cpu.should_stream(bytes_moved(task))),
        slot_bytes_(round_up(tiling_.tile[tiling_.line_axis], 16) * 8 + 2 * cache_line) {
    for (int i = 0; i < std::ssize(task.operands); ++i) operands_.emplace_back(task, i);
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
        const Tile tile{launch, tiling_.tile_at(index), slots, slots};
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
  };

  ChainTiling::Work work() const {
    ChainTiling::Work work{static_cast<int>(plan_.passes.size()), {}, INT64_MAX};
    work.block_size = [this](int64_t columns) {
      int64_t size = INT64_MAX;
      for (const Pass& pass : plan_.passes)
        size = std::min(size, pass.over_elements.program.best_size(columns));
      return size;
    };
    for (const Pass& pass : plan_.passes) {
      const BlockProgram& program = pass.over_elements.program;
      work.capacity = std::min(work.capacity, program.capacity());
      work.cycles_each += program.cycles();
    }
    return work;
  }

  int64_t lines_in(const Tile& tile) const {
    return tile.box.end[tiling_.line_axis] - tile.box.begin[tiling_.line_axis];
  }

  template <class T>
  T* slot(char* slots, int index) const {
    return reinterpret_cast<T*>(slots + index * slot_bytes_);
  }

  /// Runs a stage on the block that starts at `at`, with its rows and columns along these axes.
  void run_block(const Stage& stage, const Tile& tile, const Dims& at, int row_axis,
                 int column_axis, int64_t rows, int64_t columns) const {
    std::array<Grid, BlockProgram::most_terms> grids;  // NOLINT(*-member-init)
    Grid* grid = grids.data();
    const int line_axis = tiling_.line_axis;
    for (const Port& port : stage.ports) {
      if (port.kind == Port::Kind::held || port.kind == Port::Kind::totals) {
        const Out lines{
            slot<char>(port.kind == Port::Kind::held ? tile.held : tile.totals, port.index),
            port.dtype};
        const int64_t step = column_axis == line_axis ? 1 : 0;
        *grid++ = grid_of(lines + (at[line_axis] - tile.box.begin[line_axis]), 1 - step, step);
        continue;
      }
      const bool is_operand = port.kind == Port::Kind::operand;
      const Dims& strides =
          tiling_.strides[is_operand ? port.index : operands_.size() + port.index];
      int64_t offset = 0;
      for (int axis = 0; axis < at.rank(); ++axis) offset += at[axis] * strides[axis];
      *grid = is_operand
                  ? grid_of(operands_[port.index].in(tile.launch) + offset, strides[row_axis],
                            strides[column_axis])
                  : grid_of(Out{pointer(tile.launch.outputs[port.index]), port.dtype} + offset,
                            strides[row_axis], strides[column_axis]);
      grid->stream =
          !is_operand && stream_ && (grid->is_flat(columns) ? rows * columns : columns) >= 512;
      ++grid;
    }
    stage.program.run(grids.data(), rows, columns);
  }

  void run_over_lines(const Stage& stage, const Tile& tile) const {
    if (stage.ports.empty()) return;
    const int axis = tiling_.line_axis;
    const int64_t most = stage.program.capacity();
    for (Dims at = tile.box.begin; at[axis] < tile.box.end[axis]; at[axis] += most) {
      run_block(stage, tile, at, axis, axis, 1, std::min(most, tile.box.end[axis] - at[axis]));
    }
  }

  void run_over_elements(const Pass& pass, const Tile& tile) const {
    for (const ChainPasses::Total& total : pass.totals) {
      const double identity = identity_of(total.reduction);
      const int64_t bits =
          total.is_integer ? truncated(identity) : std::bit_cast<int64_t>(identity);
      std::fill_n(slot<int64_t>(tile.totals, total.totals_slot), round_up(lines_in(tile), 16),
                  bits);
    }
    const auto& [begin, end] = tile.box;
    const Dims& block = tiling_.block;
    const int row = tiling_.row_axis;
    const int last = block.rank() - 1;
    Dims at = begin;
    for (int axis = last; axis >= 0;) {
      run_block(pass.over_elements, tile, at, row, last, std::min(block[row], end[row] - at[row]),
                std::min(block[last], end[last] - at[last]));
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
        std::copy_n(slot<int64_t>(tile.totals, total.totals_slot), lines_in(tile),
                    slot<int64_t>(tile.held, total.held_slot));
      } else {
        routines_.round_totals(slot<double>(tile.totals, total.totals_slot),
                               slot<float>(tile.held, total.held_slot), lines_in(tile));
      }
    }
  }

  /// Combines another part's totals with the tile's own.
  void gather_totals(const Pass& pass, const Tile& tile, char* other) const {
    for (const auto& [reduction, is_integer, index, held] : pass.totals) {
      for (int64_t i = 0; i < lines_in(tile); ++i) {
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
      for (int64_t index = 0; index < tiling_.tiles; ++index)
        run_over_lines(pass.before, tile_at(index));
      // Neighbouring items are neighbours in memory, if the tiles lie side by side in each row.
      for_each(tiling_.tiles * parts, [&](int64_t item, int /*thread*/) {
        const int64_t index = item % tiling_.tiles;
        const int64_t part = item / tiling_.tiles;
        const Tile tile = tile_at(index);
        run_over_elements(pass, {launch, tiling_.part_of(tile.box, part), tile.held,
                                 slots_of(index * parts + part)});
        if (stream_) finish_streaming();
      });
      for (int64_t index = 0; index < tiling_.tiles; ++index) {
        const Tile tile = tile_at(index);
        for (int64_t part = 1; part < parts; ++part)
          gather_totals(pass, tile, slots_of(index * parts + part));
        hold_totals(pass, tile);
      }
    }
    for (int64_t index = 0; index < tiling_.tiles; ++index)
      run_over_lines(plan_.after.value(), tile_at(index));
    if (stream_) finish_streaming();
  }

  ChainPasses plan_;
  ChainTiling tiling_;
  bool stream_;
  int64_t slot_bytes_;
  std::vector<Slot> operands_;
  Area slots_;
};

}  // namespace

KernelEntry chain_kernel() {
  return KernelEntry::of<Chain>(
      "chain", feature::reductions | feature::kept_epilogue | feature::strided_outputs);
}

}  // namespace kingpost::cpu
