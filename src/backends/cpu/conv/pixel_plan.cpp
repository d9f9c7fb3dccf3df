#include "backends/cpu/conv/pixel_plan.h"

#include <limits>
#include <map>

namespace kingpost::cpu {

AxisKinds::AxisKinds(const ConvAxis& axis) : outputs(axis.out) {
  std::vector<std::vector<int64_t>> reaching(axis.out);
  for (int64_t tap = 0; tap < axis.taps; ++tap) {
    const Range inputs = landing_inputs(axis, tap);
    for (int64_t input = inputs.begin; input < inputs.end; ++input, ++contacts) {
      const int64_t output = input * axis.stride + tap * axis.dilation - axis.pad_begin;
      if (reaching[output].empty()) outputs[output].input = input;
      reaching[output].push_back(tap);
    }
  }
  std::map<std::vector<int64_t>, int64_t> known;
  for (int64_t output = 0; output < axis.out; ++output) {
    const auto [found, is_new] = known.emplace(reaching[output], std::ssize(taps));
    if (is_new) taps.push_back(reaching[output]);
    outputs[output].kind = found->second;
  }
}

bool PixelPlan::is_feasible(const ConvProblem& p, const Routines& routines) {
  constexpr int64_t most_side = 1 << 10;
  constexpr double most_entries = 1 << 20;
  const double channels = real(p.in_channels);
  return std::ranges::all_of(p.axes, [](const ConvAxis& axis) { return axis.out <= most_side; }) &&
         p.in_channels > 0 && p.in_pixels > 0 && p.taps <= most_side &&
         real(p.out_pixels) * real(std::max(p.batch, p.taps)) <= most_entries &&
         channels * real(p.batch) * real(p.in_pixels) < 0x1p31 &&
         channels * real(p.taps * routines.tile_columns) < 0x1p31;
}

PixelPlan::PixelPlan(const ConvProblem& p, const Cpu& cpu)
    : axes{AxisKinds(p.axes[0]), AxisKinds(p.axes[1]), AxisKinds(p.axes[2])},
      blocks(ceil_div(p.out_channels, cpu.routines.tile_columns)),
      cycles(std::numeric_limits<double>::infinity()) {
  const int64_t l2_floats = cpu.caches.l2 / 4;
  const int64_t width = cpu.routines.tile_columns;
  chunks = std::min(ceil_div(p.in_channels * p.taps * width, l2_floats / 4), p.in_channels);

  // A part's sums and inputs share the rest of L2.
  const int64_t pixels = p.batch * p.out_pixels;
  const int64_t held = pixels * width + p.batch * p.in_pixels * ceil_div(p.in_channels, chunks);
  const int64_t fewest = std::min(ceil_div(held, l2_floats / 4), pixels);
  for (int64_t count = fewest; count <= std::min(fewest + 4 * cpu.threads(), pixels); ++count) {
    if (const double cost = estimate(p, cpu, count); cost < cycles) {
      cycles = cost;
      parts = count;
    }
  }
}

double PixelPlan::estimate(const ConvProblem& p, const Cpu& cpu, int64_t pixel_parts) const {
  const Routines& routines = cpu.routines;
  const double pixels = real(p.batch * p.out_pixels) / real(pixel_parts);
  double contacts = 1;  // Of an average pixel.
  double kinds = 1;     // In a part.
  double span = pixels;
  for (int axis = 2; axis >= 0; --axis) {
    const double size = real(p.axes[axis].out);
    contacts *= real(axes[axis].contacts) / size;
    kinds *= std::clamp(span, 1.0, real(std::ssize(axes[axis].taps)));
    span /= size;
  }

  // The cost of one item, in cycles of a core that does two multiply-adds a cycle. The last tile of
  // each kind is not full, and a tile of one vector takes as long as one of two.
  const double vectors = real(ceil_div(p.out_channels, routines.lanes)) / real(blocks);
  const double tiles = pixels / real(routines.tile_rows) + 0.4 * kinds;
  const double step = real(routines.tile_rows) * std::max(vectors, 2.0) / 2;
  const double depth = real(p.in_channels);
  const double item = tiles * (contacts * (depth * step + 8 * real(chunks)) + 30 * real(chunks)) +
                      real(p.taps) * depth * vectors + pixels * vectors * 5 + 400;
  const int64_t items = p.groups * blocks * pixel_parts;
  return shared_cycles(cpu, items, item) +
         real(p.batch * p.groups * p.in_pixels) * (depth + 8) * 0.5 + 2000;
}

}  // namespace kingpost::cpu
