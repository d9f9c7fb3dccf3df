// One axis of a ConvTranspose under Winograd's method.
//
// Write an output's position as o + pad_begin = cell * stride + phase. Each phase is a convolution
// over the cells with `taps` taps, and all phases read the same inputs. A tile of 4 cells then
// takes 3 + taps multiplications, and not 4 * taps: its inputs and the taps are evaluated at that
// many points, multiplied there, and interpolated.
#pragma once

#include <array>

#include "ops/primitives/conv_transpose.h"

namespace kingpost::cpu {

struct WinogradAxis : ConvAxis {
  static constexpr int64_t tile_cells = 4;
  static constexpr int most_points = 6;
  using Matrix = std::array<std::array<float, most_points>, most_points>;

  /// Whether each phase has at most three taps, and some more than one.
  static bool suits(const ConvAxis& axis);

  explicit WinogradAxis(const ConvAxis& axis);

  int64_t phase_taps;
  int64_t points;
  int64_t tiles;
  /// The first input and output of tile 0, which may lie before the tensors.
  int64_t first_input, first_output;

  Matrix from_inputs{};  ///< [point][input of the tile]
  Matrix from_taps{};    ///< [point][tap of the phase]
  Matrix to_cells{};     ///< [cell of the tile][point]
};

}  // namespace kingpost::cpu
