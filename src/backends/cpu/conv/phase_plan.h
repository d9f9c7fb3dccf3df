// How the phase method cuts up a problem. phase_kernel.cpp describes the method.
#pragma once

#include <cstdint>
#include <vector>

#include "backends/cpu/conv/phases.h"
#include "backends/cpu/conv/problem.h"

namespace kingpost::cpu {

struct PhasePlan {
  /// The sums of one depth phase, one height phase and one family of width phases. Their terms are
  /// in the order [depth shift][channel][height shift][width shift], so that the taps of a channel
  /// follow each other in L1, and depth shifts that leave the input can be cut off the ends.
  struct Pass {
    int64_t members = 0;     ///< Width phases. Row r of the product is channel r / members.
    int64_t plane_taps = 0;  ///< Height shifts times width shifts.
    int64_t terms = 0;
    int64_t weights = 0;     ///< Where its strips start in a block of packed weights.
    int64_t strip_rows = 0;  ///< Rows stored side by side in a strip.
    int64_t first_row = 0;   ///< Where its rows start among the sums.
    int64_t offsets = 0;     ///< Where its terms start in the list of offsets.
  };

  /// Whether padding and tables stay in proportion to the problem. A stride or dilation far beyond
  /// the size of the tensors does not.
  static bool is_feasible(const ConvProblem& p);

  static int64_t usual_strips(const ConvProblem& p, const Routines& routines);

  /// A block has `strips` times the fewest channels that fill the tiles. It takes the boxes that it
  /// expects to be fastest, or for the tuner those of another `rank`.
  PhasePlan(const ConvProblem& p, const Cpu& cpu, int64_t strips, int64_t rank);
  PhasePlan(const ConvProblem& p, const Cpu& cpu)
      : PhasePlan(p, cpu, usual_strips(p, cpu.routines), 0) {}

  const Pass& pass(int64_t depth_phase, int64_t height_phase, int64_t family) const {
    return passes[(depth_phase * std::ssize(height.families) + height_phase) *
                      std::ssize(width.families) +
                  family];
  }

  /// About how many turns the tiles give a prefetcher, for one block of channels in one box.
  int64_t block_turns(const Routines& routines) const;

  /// Each term's offset from a cell's place in the staged input.
  std::vector<std::int32_t> make_offsets(const ConvProblem& p) const;

  AxisPhases depth, height, width;
  std::vector<Pass> passes;

  int64_t block_channels = 0;  ///< Output channels that are packed and summed together.
  int64_t blocks = 0;          ///< In each group.
  int64_t block_floats = 0;

  // A box is one depth cell, by some rows of cells, by some columns.
  int64_t row_parts = 1;
  int64_t column_parts = 1;
  int64_t block_parts = 1;  ///< Into how many items a box's blocks of channels are cut.

  // The staged input is [channel][plane][row][column], in f32 with zeros around it.
  int64_t pitch = 0;
  int64_t plane_floats = 0;
  int64_t channel_floats = 0;
  int64_t sums_pitch = 0;

  int64_t turn_depth = 0;
  int64_t items = 0;
  /// An estimate, for one core.
  double cycles = 0;

 private:
  void plan_passes(const ConvProblem& p, const Routines& routines, int64_t strips);
  void set_boxes(const ConvProblem& p, const Cpu& cpu, int64_t rows, int64_t columns,
                 int64_t splits);
  void choose_boxes(const ConvProblem& p, const Cpu& cpu, int64_t rank);
};

}  // namespace kingpost::cpu
