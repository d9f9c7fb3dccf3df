#pragma once

#include <memory>
#include <optional>

#include "harness/run/implementation_run.h"
#include "harness/session/resources.h"
#include "harness/tuning/outcome.h"

namespace kingpost {

/// One case, set up for many short trials. Its reference is computed once. The holder keeps its
/// choices throughout, so that each trial is timed beside the same rival, whatever the machine does
/// meanwhile.
class CandidateTrials {
 public:
  /// Throws Failure if the two do not fit, or if the holder fails, then or later.
  CandidateTrials(const Case& test_case, Implementation& challenger, Implementation& holder,
                  SessionResources& resources);

  /// Checks the challenger with the choices that it has now and, if it passes, times it.
  TuningTrial try_challenger(double to_beat);
  /// Lets the workers free the case.
  void close();

 private:
  void seat_challenger();
  void time_challenger(ImplementationRun& challenger, double to_beat, TuningTrial& trial);
  void require_holder() const;

  Implementation& implementation_;
  CaseResources resources_;
  Settings trial_settings_;
  std::shared_ptr<Oracle> oracle_;
  StagingArea staging_;
  Validator validator_;
  CaseContext context_;
  Result held_;
  Result tried_;
  ImplementationRun holder_;
  std::unique_ptr<ImplementationRun> challenger_;
};

}  // namespace kingpost
