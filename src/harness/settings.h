// What a session is asked to do.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kingpost/program.h"

namespace kingpost {

struct Settings {
  ContextOptions context{};
  /// A digest of `context.tuning`, so that a run is not resumed with other winners.
  std::string tuning_digest{};
  Math math = Math::exact;
  /// False for `check`, which only verifies.
  bool timed = true;
  bool cold = false;
  /// The name of a fixed protocol. Empty samples until the interval is tight.
  std::string protocol{};
  std::uint64_t seed = 0;
  /// How many more calls of each implementation are checked on the same inputs, to find races.
  /// Empty makes as many as are cheap, and only of user code.
  std::optional<std::int64_t> repeat{};
  /// The longest that an implementation may take to prepare a case, or for one call. Empty scales
  /// it to the case.
  std::optional<double> timeout_seconds{};
  /// The longest that a compiler may take. Empty derives it from that.
  std::optional<double> compile_timeout_seconds{};
  /// The memory that a user's code may take. Empty leaves it what the machine has to spare.
  std::optional<std::int64_t> memory_limit_bytes{};
  /// The time spent sampling one implementation on one case, if the interval stays wide.
  std::optional<double> budget_seconds{};
  /// Changes within this many percent are `same`.
  double threshold_percent = 2;
  /// Where a failed case leaves its inputs, got and wanted. Empty for nowhere.
  std::string dump_folder{};

  std::vector<std::string> against{};  ///< Peers' names, or paths of other builds.
  std::vector<std::string> kernels{};
  std::string baseline{};
  /// If the baseline is a commit: the kernel as it was then, which lasts as long as this does.
  std::shared_ptr<const std::string> baseline_copy{};
  bool without_ours = false;
  /// Whether `Session::take_kernel` will give one kernel after another. What they share is kept.
  bool stays_warm = false;
  std::string kernel_flags{};       ///< For compiling a .c, .cpp or .cu kernel.
  std::string compilers{};          ///< `chosen_compilers`, for the record.
  std::string cuda_architecture{};  ///< For a .cu kernel. Empty for the device's.
  std::vector<std::string> runners{};

  /// The kingpost binary whose `worker` command serves our kernels. Empty for the running program.
  std::string executable{};

  bool has_kernels() const { return stays_warm || !kernels.empty(); }
};

}  // namespace kingpost
