// Checking and timing cases on a set of implementations.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "harness/process/interrupt.h"
#include "harness/result.h"
#include "kingpost/program.h"
#include "suites/case.h"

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
  std::string kernel_flags{};       ///< For compiling a .c, .cpp or .cu kernel.
  std::string compilers{};          ///< `chosen_compilers`, for the record.
  std::string cuda_architecture{};  ///< For a .cu kernel. Empty for the device's.
  std::vector<std::string> runners{};

  /// The kingpost binary whose `worker` command serves our kernels. Empty for the running program.
  std::string executable{};
};

class Session {
 public:
  /// Throws Error, saying what to do, if a back end, peer, build, kernel or runner is missing.
  explicit Session(const Settings& settings);
  ~Session();

  /// A digest of each implementation's code or version, by name. `--resume` compares them.
  std::map<std::string, std::string> identities() const;

  /// Whether calls are timed cold: as the settings say, and always on a GPU.
  bool is_cold() const;

  /// The best rates seen so far, in flops or bytes a second, by names such as "f32_flops".
  /// "read_bytes" and "copy_bytes" are for main memory.
  std::map<std::string, double> ceilings() const;

  /// Measures each of those now. `run` measures only the ones that its case needs.
  void measure_ceilings();

  /// A rough guess at the seconds that `run` will take for each case, if they run in this order.
  std::vector<double> estimate_seconds(const std::vector<Case>& cases);

  /// Whatever goes wrong in the case becomes a status. The case must have no `problem`.
  /// After `catch_interrupts`, this and the constructor throw Interrupted on Ctrl-C.
  CaseOutcome run(const Case& test_case);

 private:
  class State;
  std::unique_ptr<State> state_;
};

/// Serves the worker protocol with kingpost's own kernels, or with a user's shared library if one
/// is named. Returns the process's exit status. `kingpost worker [LIBRARY]` calls it.
int serve_worker(const std::string& library);

}  // namespace kingpost
