// What lasts from one case to the next, apart from the workers.
#pragma once

#include <vector>

#include "harness/process/descriptor.h"
#include "harness/process/interrupt.h"
#include "harness/run/case_run.h"
#include "runtime/thread_pool.h"

namespace kingpost {

class SessionResources {
 public:
  /// Throws Error if the back end is missing.
  explicit SessionResources(const Settings& settings);

  /// With what they left open filled in.
  const Settings& settings() const { return settings_; }
  Backend& backend() const;
  Ceilings& ceilings() { return ceilings_; }
  int memory() const { return memory_.get(); }
  CaseResources lend(bool guarded);

  /// `run_case`, after which the device is opened again if a worker crashed.
  CaseOutcome run(const Case& test_case, const std::vector<Implementation*>& implementations,
                  bool guarded);

 private:
  void reopen_device();

  Context context_;
  Settings settings_;
  /// References use every core, however few the kernels are given.
  ThreadPool pool_;
  InterruptibleLoops loops_{pool_};
  Ceilings ceilings_;
  DumpFolder dumps_{settings_.dump_folder};
  Descriptor memory_;
  OracleCache oracles_;
};

}  // namespace kingpost
