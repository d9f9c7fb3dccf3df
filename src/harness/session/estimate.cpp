#include "harness/session/estimate.h"

#include <algorithm>

#include "harness/checking/oracle.h"
#include "harness/device.h"
#include "harness/session/case_run.h"
#include "harness/session/checks.h"
#include "harness/timing/protocol.h"
#include "harness/timing/rounds.h"
#include "runtime/machine.h"
#include "suites/llama_case.h"

namespace kingpost {

double guess_seconds(const Case& test_case, const std::vector<Contestant*>& contestants,
                     const Settings& settings, Ceilings& ceilings) {
  constexpr double kernel_share_of_peak = 0.6;
  constexpr double reference_share_of_peak = 0.2;
  constexpr double kernel_bytes_per_second = 1e10;
  /// Drawing, copying and checking.
  constexpr double harness_bytes_per_second = 4e8;
  constexpr double projected_bytes_per_second = 1e9;

  const Cost cost = cost_of(test_case);
  const auto flops = static_cast<double>(cost.flops);
  const auto bytes = static_cast<double>(cost.bytes_read) + static_cast<double>(cost.bytes_written);
  // A Llama case reads the same weights for each token.
  const auto held = test_case.workload.is_llama()
                        ? static_cast<double>(llama_cost(test_case.workload).weight_bytes)
                        : bytes;
  if (contestants.empty() || held > static_cast<double>(available_memory())) return 0;
  const double call = ceilings.least_computing_seconds(cost) / kernel_share_of_peak +
                      bytes / kernel_bytes_per_second;
  const bool projected = !test_case.task_file && is_projected(test_case);
  // The reference runs on the processor, whose peak is measured only if it is the device.
  constexpr double typical_core_flops = 1e11;
  const double peak = settings.context.backend == "cpu" ? ceilings.peak_flops()
                                                        : typical_core_flops * usable_threads();
  const double reference =
      projected ? bytes / projected_bytes_per_second
                : flops / (reference_share_of_peak * peak) + held / harness_bytes_per_second;
  const bool varies = !test_case.workload.is_llama() &&
                      tries_variations(cost, settings.timed,
                                       std::ranges::any_of(contestants, &Contestant::is_user_code));
  const int draws =
      std::max(draws_to_check(test_case, cost, settings.timed), varies ? 2 : 1) + (varies ? 3 : 0);

  double seconds = draws * reference;
  for (const Contestant* contestant : contestants) {
    seconds += 0.01 + draws * call;
    if (contestant->is_user_code()) seconds += reference + std::min(16 * reference, 0.4);
    if (!settings.timed) continue;
    if (const FixedProtocol* protocol = find_protocol(settings.protocol)) {
      const double flush = static_cast<double>(uncached_bytes()) / 2 / kernel_bytes_per_second;
      seconds += (protocol->warm_ups + protocol->trials) * (flush + call);
    } else if (call <= single_sample_seconds(contestants.size() > 1)) {
      seconds += std::max(settings.budget_seconds.value_or(0.25), 3 * call);
    }
    // Several routes, of which one may have to be compiled.
    if (contestant->role == Role::peer) {
      seconds += 3 + (test_case.workload.is_llama() ? 2 : 10) * call;
    }
  }
  return seconds;
}

}  // namespace kingpost
