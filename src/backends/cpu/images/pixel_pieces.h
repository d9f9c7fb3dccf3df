// How the kernel in pixels.cpp cuts up its result.
#pragma once

#include "backends/cpu/images/image_task.h"

namespace kingpost::cpu {

/// A piece's channels are a multiple of this: a block, or else a whole group.
int64_t pixel_channel_unit(const ImageTask& p, const Cpu& cpu);

/// The products in an output's sum, on average and with the padding.
double mean_depth(const ImageTask& p);

struct PixelPiece {
  /// An estimate, for the busiest thread.
  double cycles = 0;
  Dims sizes;
};
/// Those that are worth trying, fastest first.
std::vector<PixelPiece> pixel_pieces(const ImageTask& p, const Cpu& cpu, bool reads_in_place);

}  // namespace kingpost::cpu
