// The parameters that the tuner found best for a user's kernels.
#pragma once

#include <string>

#include "harness/launch/implementation.h"
#include "runtime/tuning.h"

namespace kingpost {

/// What a tuning file calls the code of a user's kernel, and the problem that a case sets it.
std::string user_tuning_code(const Implementation& kernel);
std::string user_problem(const Case& test_case, Math math);

class UserWinners {
 public:
  /// From the tuning file that the settings name, if any. Warns of a kernel that has changed since
  /// it was tuned; the context warns of the file's other faults.
  UserWinners(const Settings& settings, const DeviceInfo& device,
              const std::vector<Implementation>& implementations);

  /// Empty if there is no winner.
  KnobValues parameters(const Implementation& implementation, const Case& test_case) const;

 private:
  Math math_;
  std::map<std::string, Choices> by_code_;
};

}  // namespace kingpost
