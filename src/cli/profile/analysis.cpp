#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "cli/profile/step_profile.h"

namespace kingpost::cli {
namespace {

/// Probes memory only at a few sizes, since a model has many.
class StepFloors {
 public:
  StepFloors(Ceilings& ceilings, int64_t all_constant_bytes)
      : ceilings_(ceilings), all_constant_bytes_(all_constant_bytes) {}

  /// A step's own tensors may be in cache, but weights are only if all the model's fit there.
  Floor of(const Cost& cost, int64_t constant_bytes) {
    const int64_t bytes = cost.bytes_read + cost.bytes_written;
    if (bytes == 0) return {};
    const bool mostly_reads = 10 * cost.bytes_written < cost.bytes_read;
    const std::array floors{Floor{1e9 * ceilings_.least_computing_seconds(cost), "compute"},
                            moving(bytes, bytes, mostly_reads),
                            moving(constant_bytes, all_constant_bytes_, true)};
    const Floor highest = std::ranges::max(floors, {}, &Floor::ns);
    return std::isfinite(highest.ns) ? highest : Floor{};
  }

 private:
  Floor moving(int64_t bytes, int64_t footprint, bool only_reads) {
    constexpr int least_bits = 12;
    const int bits =
        std::max(static_cast<int>(std::bit_width<std::uint64_t>(footprint)) - 1, least_bits);
    const int64_t size = int64_t{1} << bits / 2 * 2;
    const Cost probed = only_reads ? Cost{0, size, 0} : Cost{0, size / 2, size / 2};
    if (probed_.emplace(size, only_reads).second) ceilings_.measure_for(probed, false);
    Floor floor = ceilings_.floor(probed, false);
    floor.ns *= static_cast<double>(bytes) / static_cast<double>(size);
    return floor;
  }

  Ceilings& ceilings_;
  int64_t all_constant_bytes_;
  std::set<std::pair<int64_t, bool>> probed_;
};

/// Digits, and what lies between them, in turn.
std::vector<std::string> cut_at_numbers(const std::string& name) {
  std::vector<std::string> parts(1);
  for (const char c : name) {
    if ((c >= '0' && c <= '9') != (parts.size() % 2 == 0)) parts.emplace_back();
    parts.back() += c;
  }
  return parts;
}

/// Steps are one group if they compute the same, and their names differ only in numbers. Those that
/// differ become stars.
std::vector<ProfiledStep> grouped(const std::vector<ProfiledStep>& steps) {
  std::vector<ProfiledStep> groups;
  std::vector<std::vector<std::string>> names;
  std::map<std::string, std::size_t> places;
  for (const ProfiledStep& step : steps) {
    const std::vector<std::string> parts = cut_at_numbers(step.name);
    std::string key = fmt::format("{}\n{}\n{}", step.label, step.graph, step.bytes / step.runs);
    for (std::size_t i = 0; i < parts.size(); ++i) key += i % 2 == 0 ? parts[i] : "\n";
    const auto [place, is_new] = places.try_emplace(key, groups.size());
    if (is_new) {
      groups.push_back(step);
      names.push_back(parts);
      continue;
    }
    ProfiledStep& group = groups[place->second];
    group.runs += step.runs;
    group.ns += step.ns;
    group.flops += step.flops;
    group.bytes += step.bytes;
    group.floor.ns += step.floor.ns;
    group.name.clear();
    for (std::size_t i = 0; i < parts.size(); ++i) {
      std::string& part = names[place->second].at(i);
      group.name += part = part == parts[i] ? part : "*";
    }
  }
  std::ranges::stable_sort(groups, std::greater(), &ProfiledStep::spare_ns);
  return groups;
}

}  // namespace

std::optional<double> ProfiledStep::roofline_fraction() const {
  return floor.limit.empty() || ns <= 0 ? std::nullopt : std::optional(floor.ns / ns);
}

double StepProfile::steps_ns() const {
  return std::accumulate(steps.begin(), steps.end(), 0.0,
                         [](double sum, const ProfiledStep& step) { return sum + step.ns; });
}

StepProfile analyse_steps(const Json& recording, Ceilings& ceilings) {
  StepProfile profile{.whole_ns = recording.at("whole_ns"),
                      .calls = recording.at("calls"),
                      .traced_ns = recording.at("traced_ns")};
  int64_t constant_bytes = 0;
  for (const Json& step : recording.at("steps")) {
    constant_bytes += step.at("constant_bytes").get<int64_t>();
  }
  StepFloors floors(ceilings, constant_bytes);
  const auto floor_of = [&](const Json& step) {
    return floors.of({step.at("flops"), step.at("bytes_read"), step.at("bytes_written"),
                      step.at("bf16_flops"), step.at("int8_flops")},
                     step.at("constant_bytes"));
  };
  // A ceiling is the best rate seen, so all are measured before any is used.
  std::ranges::for_each(recording.at("steps"), floor_of);
  for (const Json& each : recording.at("steps")) {
    ProfiledStep& step = profile.steps.emplace_back(
        ProfiledStep{"", each.at("label"), each.at("layers"), each.at("kernel"), each.at("method"),
                     each.at("graph"), each.at("runs"), each.at("median_ns")});
    step.name = step.layers.empty() ? step.label : step.layers.front();
    step.flops = step.runs * each.at("flops").get<int64_t>();
    step.bytes = step.runs *
                 (each.at("bytes_read").get<int64_t>() + each.at("bytes_written").get<int64_t>());
    step.floor = floor_of(each);
    step.floor.ns *= static_cast<double>(step.runs);
  }
  profile.groups = grouped(profile.steps);
  for (const Json& event : recording.at("trace")) {
    profile.trace.push_back({event.at(0), event.at(1), event.at(2)});
  }
  return profile;
}

}  // namespace kingpost::cli
