#include "backends/cpu/conv/phase_plan.h"

#include <cmath>

namespace kingpost::cpu {
namespace {

/// Counts of parts worth trying for `size` things: each small one, and then ever fewer.
std::vector<int64_t> part_counts(int64_t size, int64_t threads) {
  std::vector<int64_t> counts;
  for (int64_t count = 1; count < size; count += count < 16 ? 1 : count / 8) {
    counts.push_back(count < 16 ? count : std::min(round_up(count, threads), size));
  }
  counts.push_back(size);
  return counts;
}

}  // namespace

bool PhasePlan::is_feasible(const ConvProblem& p) {
  double phases = 1;
  double window = real(p.in_channels);  // The inputs that one cell's box must stage.
  for (const ConvAxis& axis : p.axes) {
    phases *= real(axis.stride);
    window *= real(axis.taps - 1) * real(axis.dilation) / real(axis.stride) + 2;
  }
  const double tensors = real(p.in_channels) * real(std::max(p.in_pixels, p.taps));
  constexpr double small = 1 << 16;
  constexpr double fits_an_offset = 1 << 24;
  return phases <= small && window <= std::min(16 * tensors + small, fits_an_offset);
}

int64_t PhasePlan::usual_strips(const ConvProblem& p, const Routines& routines) {
  // Strips that share a tile's inputs fetch them from L2 once. Few channels stay in L1 anyway.
  return p.in_channels >= 32 ? std::max<int64_t>(8 / routines.tile_rows, 1) : 1;
}

PhasePlan::PhasePlan(const ConvProblem& p, const Cpu& cpu, int64_t strips, int64_t rank)
    : depth(p.axes[0], false), height(p.axes[1], false), width(p.axes[2], true) {
  turn_depth = cpu.routines.turn_depth(p.in_channels / 2);
  plan_passes(p, cpu.routines, strips);
  choose_boxes(p, cpu, rank);
}

void PhasePlan::plan_passes(const ConvProblem& p, const Routines& routines, int64_t strips) {
  // The fewest channels that fill whole strips in every family.
  const auto fills_strips = [&](const AxisPhases::Family& family) {
    return block_channels * std::ssize(family.phases) % routines.tile_rows == 0;
  };
  block_channels = 1;
  while (!std::ranges::all_of(width.families, fills_strips)) block_channels *= 2;
  block_channels = std::min(block_channels * strips, p.out_channels);
  blocks = ceil_div(p.out_channels, block_channels);

  int64_t offsets = 0;
  for (const AxisPhases::Family& deep : depth.families) {
    for (const AxisPhases::Family& high : height.families) {
      int64_t first_row = 0;
      for (const AxisPhases::Family& wide : width.families) {
        const int64_t rows = block_channels * std::ssize(wide.phases);
        const int64_t plane_taps = std::ssize(high.shifts) * std::ssize(wide.shifts);
        const int64_t terms = std::ssize(deep.shifts) * p.in_channels * plane_taps;
        const int64_t strip_rows = std::min(rows, routines.tile_rows);
        passes.push_back({std::ssize(wide.phases), plane_taps, terms, block_floats, strip_rows,
                          first_row, offsets});
        block_floats += round_up(rows, strip_rows) * terms;
        first_row += rows;
        offsets += terms;
      }
    }
  }
}

void PhasePlan::set_boxes(const ConvProblem& p, const Cpu& cpu, int64_t rows, int64_t columns,
                          int64_t splits) {
  const int64_t lanes = cpu.routines.lanes;
  row_parts = rows;
  column_parts = columns;
  block_parts = splits;
  const int64_t box_rows = ceil_div(height.cells, row_parts);
  const int64_t box_columns = ceil_div(width.cells, column_parts * lanes) * lanes;

  pitch = box_columns + width.halo();
  int64_t last_row_cells = box_columns;
  if (column_parts == 1) {
    // The zeros to the right of one row are also those to the left of the next.
    const Range inputs = width.inputs({0, width.cells});
    const int64_t left = std::max<int64_t>(-inputs.begin, 0);
    const int64_t right = std::max<int64_t>(inputs.end - p.axes[2].in, 0);
    pitch = std::max(inputs.size() - std::min(left, right), width.cells);
    last_row_cells = width.cells;
  }
  const int64_t positions = round_up((box_rows - 1) * pitch + last_row_cells, lanes);
  plane_floats = std::max(positions + height.halo() * pitch + width.halo(),
                          (box_rows + height.halo()) * pitch);
  channel_floats = odd_lines(plane_floats * (depth.halo() + 1));
  sums_pitch = odd_lines(positions + 1);
  items = p.batch * p.groups * depth.cells * row_parts * column_parts * block_parts;

  // The cost of one item. Each figure is in cycles of a core that does two multiply-adds a cycle.
  const double staged = real(p.in_channels) * real(channel_floats);
  const double staged_rows = real(p.in_channels * (depth.halo() + 1) * (box_rows + height.halo()));
  const double channels = real(ceil_div(blocks, block_parts) * block_channels);
  const double phase_rows = channels * real(p.axes[0].stride * p.axes[1].stride);
  const double sums = real(block_channels * p.axes[2].stride) * real(sums_pitch);
  const double weights = channels * real(p.in_channels) * real(p.taps);
  const double vectors = real(positions / lanes);
  const double l2_floats = real(cpu.caches.l2) / 4;
  const double l1_floats = real(cpu.caches.l1) / 4;

  // A tile of one vector takes as long as one of two, and each pass over the weights waits
  // for them to come from further away.
  const bool ends_narrow = positions == lanes;
  double arithmetic = weights * ((vectors + (ends_narrow ? 0.7 : 0)) / 2 + 0.25);
  arithmetic *= 1 + 0.3 * std::clamp(staged / l2_floats - 0.5, 0.0, 1.0);
  const double staging = staged / real(lanes) * 2 + staged_rows * 12 + real(p.in_channels) * 40;
  const double storing =
      phase_rows *
      (real(p.axes[2].stride) * vectors * (sums > l1_floats / 2 ? 4 : 3) + real(box_rows) * 6 + 80);
  const double spill = std::max(staged + sums - l2_floats, 0.0);
  const double item = arithmetic + staging + storing + spill + 400;
  cycles = shared_cycles(cpu, items, item);
}

void PhasePlan::choose_boxes(const ConvProblem& p, const Cpu& cpu, int64_t rank) {
  std::vector<std::pair<double, std::array<int64_t, 3>>> boxes_by_cost;
  for (const int64_t columns :
       part_counts(ceil_div(width.cells, cpu.routines.lanes), cpu.threads())) {
    for (const int64_t rows : part_counts(height.cells, cpu.threads())) {
      for (int64_t splits = 1; splits <= std::min(blocks, 4 * cpu.threads()); splits *= 2) {
        set_boxes(p, cpu, rows, columns, splits);
        const bool offsets_fit = real(p.in_channels) * real(channel_floats) < 0x1p31;
        if (offsets_fit) boxes_by_cost.push_back({cycles, {columns, rows, splits}});
      }
    }
  }
  const auto chosen = boxes_by_cost.begin() + std::min(rank, std::ssize(boxes_by_cost) - 1);
  std::ranges::nth_element(boxes_by_cost, chosen);
  const auto [columns, rows, splits] = chosen->second;
  set_boxes(p, cpu, rows, columns, splits);

  // A thread keeps its box from one item to the next, so finer items cost next to nothing, and let
  // a fast core take over from a slow one.
  constexpr double least_item_cycles = 10'000;
  const int64_t boxes = items / block_parts;
  block_parts = static_cast<int64_t>(
      std::clamp(cycles / real(boxes) / least_item_cycles, real(block_parts), real(blocks)));
  items = boxes * block_parts;
}

int64_t PhasePlan::block_turns(const Routines& routines) const {
  int64_t turns = 0;
  for (const Pass& pass : passes) {
    turns +=
        ceil_div(block_channels * pass.members, routines.tile_rows) * (pass.terms / turn_depth);
  }
  return turns * std::max<int64_t>(sums_pitch / routines.tile_columns - 1, 1);
}

std::vector<std::int32_t> PhasePlan::make_offsets(const ConvProblem& p) const {
  std::vector<std::int32_t> offsets;
  const auto add_plane = [&](int64_t start, const AxisPhases::Family& high,
                             const AxisPhases::Family& wide) {
    for (const int64_t up : high.shifts) {
      for (const int64_t left : wide.shifts) {
        offsets.push_back(static_cast<std::int32_t>(start + (height.most_shift - up) * pitch +
                                                    width.most_shift - left));
      }
    }
  };
  for (const AxisPhases::Family& deep : depth.families) {
    for (const AxisPhases::Family& high : height.families) {
      for (const AxisPhases::Family& wide : width.families) {
        for (const int64_t back : deep.shifts) {
          for (int64_t channel = 0; channel < p.in_channels; ++channel) {
            add_plane(channel * channel_floats + (depth.most_shift - back) * plane_floats, high,
                      wide);
          }
        }
      }
    }
  }
  offsets.resize(offsets.size() + Product::offsets_ahead);
  return offsets;
}

}  // namespace kingpost::cpu
