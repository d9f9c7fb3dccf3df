// Finding where the time of a case goes. Nothing is checked.
#pragma once

#include "harness/profile/kernel_profile.h"
#include "harness/session/resources.h"

namespace kingpost {

class Profiler {
 public:
  /// It profiles the one kernel that the settings name, or else kingpost, for their budget. Throws
  /// as `Session` does.
  explicit Profiler(const Settings& settings);

  Ceilings& ceilings() { return resources_.ceilings(); }

  // These throw Failure.
  /// Of kingpost: what `record_steps` gives.
  Json steps(const Case& test_case);
  /// Of the user's kernel.
  KernelProfile kernel(const Case& test_case);
  /// Calls either in this process, where a debugger can see it. Returns the number of calls.
  int64_t call_here(const Case& test_case);

 private:
  double seconds() const;
  Implementation& implementation_for(const Case& test_case);
  /// Calls `work` while the worker has the case prepared, with the seconds of a call.
  void with_prepared(const Case& test_case,
                     const std::function<void(Implementation&, double)>& work);

  SessionResources resources_;
  std::vector<Implementation> implementations_;
  std::map<std::string_view, std::vector<Implementation>> by_kind_;
};

}  // namespace kingpost
