#include "harness/session/resources.h"

#include <algorithm>

#include "base/error.h"
#include "graph/access.h"
#include "harness/device.h"
#include "harness/process/shared_memory.h"
#include "runtime/machine.h"

namespace kingpost {
namespace {

Settings with_defaults(Settings settings, const Context& context) {
  const DeviceInfo device = Access::backend(context)->info();
  if (device.backend == "cpu") settings.context.threads = device.threads;
  if (settings.context.threads == 0) settings.context.threads = usable_threads();
  if (device.backend == "cuda" && settings.cuda_architecture.empty()) {
    settings.cuda_architecture = device.isa;
  }
  if (is_gpu(device) && settings.timed) settings.cold = true;
  if (settings.executable.empty()) settings.executable = own_executable();
  return settings;
}

}  // namespace

SessionResources::SessionResources(const Settings& settings)
    : context_(settings.context),
      settings_(with_defaults(settings, context_)),
      ceilings_(backend()),
      memory_(make_shared_memory()) {}

Backend& SessionResources::backend() const { return *Access::backend(context_); }

CaseResources SessionResources::lend(bool guarded) {
  return {settings_, context_, loops_,  ceilings_,
          dumps_,    memory(), guarded, settings_.stays_warm ? &oracles_ : nullptr};
}

CaseOutcome SessionResources::run(const Case& test_case,
                                  const std::vector<Implementation*>& implementations,
                                  bool guarded) {
  CaseOutcome outcome = run_case(test_case, implementations, lend(guarded));
  if (std::ranges::count(outcome.results, Status::runtime_error, &Result::status) > 0) {
    reopen_device();
  }
  // An oracle's process may be what failed.
  if (std::ranges::count(outcome.results, Status::invalid_reference, &Result::status) > 0) {
    oracles_.clear();
  }
  return outcome;
}

// What lost a worker its device may have lost us ours, which the next case's probes need.
void SessionResources::reopen_device() {
  if (backend().uses_host_memory()) return;
  try {
    context_ = Context(settings_.context);
    ceilings_.move_to(backend());
  } catch (const Error&) {
    return;  // The device is gone, and each later case will say so.
  }
}

}  // namespace kingpost
