#include "backends/cpu/images/winograd_plan.h"

#include <cmath>

namespace kingpost::cpu {
namespace {

/// What one core reads in a cycle from beyond L2, in floats. A model's weights are mostly in
/// memory.
constexpr double streamed_floats = 1.5;
/// The cycles to find the inputs of one tile under one plain tap, however few channels they have.
constexpr double finding_tile = 150;
/// The cycles to take one element to its plane. The ordinary method can store planes directly.
constexpr double transposing = 2;

std::vector<WinogradPoints> methods_along(const ConvAxis& axis) {
  std::vector<WinogradPoints> methods{{}};
  for (const int64_t points : {4, 6}) {
    const int64_t outputs = points - axis.taps + 1;
    if (axis.stride == 1 && axis.dilation == 1 && axis.taps > 1 && outputs >= 2 && outputs <= 4) {
      methods.push_back({points, outputs});
    }
  }
  return methods;
}

/// On all threads together.
double estimate(const WinogradPlan& plan, const ImageTask& p, const Cpu& cpu) {
  const double lanes = real(cpu.routines.lanes);
  const double l2 = real(cpu.caches.l2) / 4;
  const int64_t width = ChannelBlocks(p.out_channels, cpu.routines).width;
  const double points = real(plan.points());
  const double depth = real(plan.depth);
  const double outputs = real(plan.piece[channel_axis]);
  const int64_t count = Cuts(whole_box(p.shape), plan.piece).count();
  const int64_t spans = ceil_div(p.out_channels, plan.piece[channel_axis]);
  const double tiles = real(plan.tiles_in(p.shape)) * real(spans) / real(count);
  const double most = real(plan.tiles_in(plan.piece));

  const double weights = points * depth * outputs;
  const double values = points * most * (depth + real(width));
  const double all_weights = weights * real(spans);
  // Tiles of fewer rows wait for their weights, and each spends some steps starting and ending.
  const double rows = real(cpu.routines.windows.tile_rows(width));
  const double steps = std::max(tiles, 0.7 * rows * std::ceil(most / rows));
  const double multiplying = weights * steps / (2 * lanes) * (1 + 6 / depth);
  const bool spills = values > 0.7 * l2;
  const double streamed = (all_weights + values > 0.85 * l2 ? weights : 0) +
                          (spills ? points * tiles * depth * outputs / real(width) : 0);
  const double waiting = streamed / streamed_floats;
  const auto turning = [&](double channels) {
    return points * tiles * std::ceil(channels / lanes) * (spills ? 8 : 3.5);
  };
  const double each = std::max(multiplying, waiting) + 0.25 * std::min(multiplying, waiting) +
                      turning(outputs) + 2000;
  const double channels = real(p.in_channels);
  const double inputs = depth / channels * (tiles * finding_tile + turning(channels));
  // A thread transforms the inputs of each piece that it has a part in.
  const int64_t own = ceil_div(count, cpu.threads());
  const double unevenness = count < 8 * cpu.threads() ? most / tiles : 1;
  return (real(own) * each + real(ceil_div(own, spans)) * inputs) * unevenness;
}

/// Tries pieces of more and more tiles, with all channels and with one block.
void choose_piece(WinogradPlan& plan, const ImageTask& p, const Cpu& cpu) {
  Dims tiles = p.shape;
  tiles[3] = ceil_div(tiles[3], plan.y.outputs);
  tiles[4] = ceil_div(tiles[4], plan.x.outputs);
  const int64_t width = std::min(ChannelBlocks(p.out_channels, cpu.routines).width, p.out_channels);
  WinogradPlan trial = plan;
  plan.cycles = INFINITY;
  for (const int64_t count : {6, 8, 12, 16, 18, 24, 30, 36, 42, 48, 56, 64, 80, 96, 128}) {
    trial.piece = sizes_with_pixels(tiles, count);
    trial.piece[3] = std::min(trial.piece[3] * plan.y.outputs, p.shape[3]);
    trial.piece[4] = std::min(trial.piece[4] * plan.x.outputs, p.shape[4]);
    for (const int64_t channels : {p.out_channels, width}) {
      trial.piece[channel_axis] = channels;
      trial.cycles = estimate(trial, p, cpu);
      if (trial.cycles < plan.cycles) plan = trial;
    }
  }
}

}  // namespace

std::vector<WinogradPlan> WinogradPlan::all_for(const ImageTask& p, const Cpu& cpu,
                                                bool packs_each_run) {
  std::vector<WinogradPlan> plans;
  if (p.transposed || p.groups != 1 || p.in_channels == 0) return plans;
  for (const WinogradPoints y : methods_along(p.axes[1])) {
    for (const WinogradPoints x : methods_along(p.axes[2])) {
      WinogradPlan plan{
          y,
          x,
          {p.axes[0].taps, y.points == 1 ? p.axes[1].taps : 1, x.points == 1 ? p.axes[2].taps : 1}};
      if (plan.points() == 1) continue;
      plan.depth = p.in_channels * plan.plain_taps[0] * plan.plain_taps[1] * plan.plain_taps[2];
      choose_piece(plan, p, cpu);
      const double weights = real(plan.points()) * real(plan.depth) * real(p.out_channels);
      if (packs_each_run) plan.cycles += 1.5 * weights / real(cpu.threads());
      if (p.output_strides.front()[channel_axis] != 1 || !p.has_pixels_in_place()) {
        plan.cycles += transposing * real(element_count(p.shape)) / real(cpu.threads());
      }
      plans.push_back(plan);
    }
  }
  std::ranges::sort(plans, {}, &WinogradPlan::cycles);
  return plans;
}

double WinogradPlan::direct_cycles(const ImageTask& p, const Cpu& cpu) {
  double products =
      real(p.batch) * real(p.in_channels) * real(round_up(p.out_channels, cpu.routines.lanes));
  for (const ConvAxis& a : p.axes) {
    const double padded = real(std::min(a.pad_begin, a.taps / 2));
    products *= std::max(real(a.out) * real(a.taps) - padded * (padded + 1), 1.0);
  }
  return 1.05 * products / real(2 * cpu.routines.lanes * cpu.threads());
}

float winograd_factor(int64_t points, int64_t taps, int64_t point, int64_t tap) {
  if (point == points - 1) return tap == taps - 1 ? 1 : 0;
  const float* finite = points == 4 ? WinogradPoints::of_four : WinogradPoints::of_six;
  double factor = std::pow(double{finite[point]}, tap);
  for (int64_t other = 0; other < points - 1; ++other) {
    if (other != point) factor /= finite[point] - finite[other];
  }
  return static_cast<float>(factor);
}

}  // namespace kingpost::cpu
