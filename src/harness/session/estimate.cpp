#include "harness/session/estimate.h"

#include <algorithm>

#include "harness/device.h"
#include "harness/run/case_run.h"
#include "harness/run/checks.h"
#include "harness/timing/protocol.h"
#include "harness/timing/rounds.h"
#include "runtime/machine.h"

namespace kingpost {

double guess_seconds(const Case& test_case, const std::vector<Implementation*>& implementations,
                     const Settings& settings, Ceilings& ceilings) {
  constexpr double kernel_share_of_peak = 0.6;
  constexpr double reference_share_of_peak = 0.2;
  constexpr double kernel_bytes_per_second = 1e10;
  /// Drawing, copying and checking.
  constexpr double harness_bytes_per_second = 4e8;
  constexpr double projected_bytes_per_second = 1e9;
  /// Filling and inspecting a frame, as each guarded call needs.
  constexpr double staged_bytes_per_second = 2e9;

  const Cost cost = cost_of(test_case);
  const auto flops = static_cast<double>(cost.flops);
  const auto bytes = static_cast<double>(cost.bytes_read) + static_cast<double>(cost.bytes_written);
  const Effort effort = kind_of(test_case).effort(test_case);
  const auto held = static_cast<double>(effort.distinct_bytes);
  if (implementations.empty() || held > static_cast<double>(available_memory())) return 0;
  const double call = ceilings.least_computing_seconds(cost) / kernel_share_of_peak +
                      bytes / kernel_bytes_per_second;
  // The reference runs on the processor, whose peak is measured only if it is the device.
  constexpr double typical_core_flops = 1e11;
  const double peak = settings.context.backend == "cpu" ? ceilings.peak_flops()
                                                        : typical_core_flops * usable_threads();
  const double reference = effort.has_cheap_reference ? bytes / projected_bytes_per_second
                                                      : flops / (reference_share_of_peak * peak) +
                                                            held / harness_bytes_per_second;
  const bool guarded = std::ranges::any_of(implementations, &Implementation::is_user_code);
  const bool varies = effort.has_variations && tries_variations(cost, settings.timed, guarded);
  const int draws =
      std::max(draws_to_check(test_case, cost, settings.timed), varies ? 2 : 1) + (varies ? 3 : 0);

  const double staging = guarded
                             ? static_cast<double>(bytes_passed_in_and_out(test_case.workload)) /
                                   staged_bytes_per_second
                             : 0;
  // Rounds outlast their budget by the part of the staging that it is not charged for.
  const double stretch =
      staging > 0 ? (call + staging) / (call + charged_share_of_staging * staging) : 1;

  double seconds = draws * reference;
  for (const Implementation* implementation : implementations) {
    seconds += 0.01 + draws * call;
    if (implementation->is_user_code()) seconds += reference + std::min(16 * reference, 0.4);
    if (!settings.timed) continue;
    if (const FixedProtocol* protocol = find_protocol(settings.protocol)) {
      const double flush = static_cast<double>(uncached_bytes()) / 2 / kernel_bytes_per_second;
      seconds += (protocol->warm_ups + protocol->trials) * (flush + staging + call);
    } else if (call <= single_sample_seconds(implementations.size() > 1)) {
      seconds += std::max(stretch * settings.budget_seconds.value_or(0.25), 3 * (staging + call));
    }
    // Several routes, of which one may have to be compiled.
    if (implementation->role == Role::peer) {
      seconds += 3 + effort.peer_calls * call;
    }
  }
  return seconds;
}

}  // namespace kingpost
