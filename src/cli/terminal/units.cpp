#include "cli/terminal/units.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <initializer_list>

namespace kingpost::cli {
namespace {

/// Each unit is a thousand of the one before.
std::string in_best_unit(double value, std::initializer_list<std::string_view> units) {
  const auto* unit = units.begin();
  for (; value >= 999.5 && unit + 1 != units.end(); ++unit) value /= 1000;
  return fmt::format("{} {}", three_digits(value), *unit);
}

}  // namespace

std::string three_digits(double value) {
  return fmt::format("{:.{}f}", value, value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2);
}

std::string format_time(double ns) { return in_best_unit(ns, {"ns", "µs", "ms", "s"}); }

std::string format_wait(double seconds) {
  if (seconds < 90) return fmt::format("{:.0f} s", std::max(seconds, 1.0));
  const double minutes = std::round(seconds / 60);
  if (minutes < 60) return fmt::format("{:.0f} min", minutes);
  return fmt::format("{:.0f} h {:.0f} min", std::floor(minutes / 60), std::fmod(minutes, 60));
}

std::string format_flops(double flops) {
  if (flops < 1000) return fmt::format("{:.0f} FLOP", flops);
  return in_best_unit(flops, {"FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP", "PFLOP"});
}

std::string format_share(double share) {
  return fmt::format("{:.{}f}%", 100 * share, share >= 0.0995 ? 0 : 1);
}

std::string format_spread(double centre, const std::array<double, 2>& interval) {
  if (centre <= 0) return "";
  return "±" + format_share(std::max(centre - interval[0], interval[1] - centre) / centre);
}

std::string format_error(double error) { return error == 0 ? "0" : fmt::format("{:.1e}", error); }

}  // namespace kingpost::cli
