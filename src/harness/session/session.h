// Checking and timing cases on a set of implementations.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "harness/process/interrupt.h"
#include "harness/result.h"
#include "harness/settings.h"
#include "suites/case.h"

namespace kingpost {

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

  /// In a session that `stays_warm`: the kernel for the runs to come, in place of the last. Throws
  /// as the constructor does.
  void take_kernel(const std::string& path, const std::string& flags, bool is_for_models);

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
