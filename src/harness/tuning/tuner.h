// Finding the fastest choices for kingpost's kernels, or the fastest parameters for a user's.
#pragma once

#include <memory>
#include <optional>

#include "harness/session/session.h"
#include "harness/tuning/outcome.h"
#include "harness/tuning/spaces.h"

namespace kingpost {

class Tuner {
 public:
  /// It tunes the one kernel or runner that the settings name, or else kingpost. Their budget is
  /// for the search of one case, and their tuning file is not used. The winners in `earlier` are
  /// tried first. Throws as `Session` does, and if the kernel never reads one of the names that the
  /// user has `asked` to sweep.
  Tuner(const Settings& settings, const TuningFile& earlier, const Sweeps& asked = {});
  ~Tuner();

  /// Whatever goes wrong in the case becomes a status, and only Interrupted is thrown.
  TunedCase tune(const Case& test_case, const Sweeps& sweeps);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace kingpost
