#include "backends/cpu/conv/scatter_plan.h"

#include <limits>

namespace kingpost::cpu {

ScatterPlan::ScatterPlan(const ConvProblem& p, const Cpu& cpu) {
  std::array<int64_t, 2> best{};
  double least = std::numeric_limits<double>::infinity();
  for (int64_t channels = cpu.routines.tile_columns; channels > 0; channels -= cpu.routines.lanes) {
    for (int64_t images = 1; images < 2 * p.batch; images *= 2) {
      set_sizes(p, cpu, channels, images);
      if (cycles < least) {
        least = cycles;
        best = {channels, images};
      }
    }
  }
  set_sizes(p, cpu, best[0], best[1]);
}

void ScatterPlan::set_sizes(const ConvProblem& p, const Cpu& cpu, int64_t channels,
                            int64_t most_images) {
  const Routines& routines = cpu.routines;
  block_channels = std::min(channels, p.out_channels);
  blocks = ceil_div(p.out_channels, block_channels);
  runs = ceil_div(p.batch, most_images);
  run_images = ceil_div(p.batch, runs);
  // A chunk takes a quarter of L2, as does the next one; and a strip's patches stay in L1.
  const int64_t panels = std::clamp<int64_t>(
      cpu.caches.l2 / 4 / 4 / std::max<int64_t>(p.in_channels, 1) / routines.tile_columns, 2, 6);
  chunks = ceil_div(p.taps, panels * routines.tile_columns / block_channels);
  chunk_columns = round_up(ceil_div(p.taps, chunks) * block_channels, routines.tile_columns);

  // The cost of one item, in cycles of a core that does two multiply-adds a cycle.
  const double pixels = real(run_images) * real(p.in_pixels);
  const double depth = real(p.in_channels);
  const int64_t columns = round_up(ceil_div(p.taps, chunks) * block_channels, routines.lanes);
  const bool ends_narrow = columns == routines.lanes;
  const double vectors =
      real(chunks) * (real(columns / routines.lanes) + (ends_narrow ? 0.7 : 0.1));
  const double sums = real(run_images) * real(p.out_pixels) * real(block_channels);
  const double held = (sums + pixels * depth) * 4 / real(cpu.caches.l2);
  const double lane_use = real(block_channels) / real(round_up(block_channels, routines.lanes));
  const double scattering = (held > 0.5 ? 10 : 5) / lane_use;
  // Without masked stores, the part of a vector that ends the channels is slow.
  const bool ends_in_part = routines.lanes < 16 && block_channels % routines.lanes != 0;
  const double parts =
      ends_in_part ? 10 * (pixels * real(p.taps) + sums / real(block_channels)) : 0;
  const double item = parts + vectors * (pixels * (depth / 2 + scattering) + depth * 2) +
                      sums / real(routines.lanes) * (held > 0.5 ? 24 : 12) / lane_use + 400;
  const int64_t items = p.groups * blocks * runs;
  // Images that do not end on a strip are joined and packed a channel at a time.
  const bool joins = run_images > 1 && p.in_pixels % routines.tile_rows != 0;
  cycles = shared_cycles(cpu, items, item) + (joins ? 150 * depth * real(runs * p.groups) : 0) +
           pixels * real(runs * p.groups) * (depth + 8) * (held > 1 ? 1 : 0.5);
}

}  // namespace kingpost::cpu
