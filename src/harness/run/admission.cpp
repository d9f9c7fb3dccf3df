#include "harness/run/admission.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/shape.h"
#include "graph/access.h"
#include "harness/cases/case_kind.h"
#include "harness/device.h"
#include "harness/failure.h"
#include "harness/run/staging_area.h"

namespace kingpost {
namespace {

/// What a worker holds besides its frame, as far as that can be known. Throws if it cannot run.
int64_t working_bytes(const Implementation& implementation, const Case& test_case,
                      const Context& context, Math math, const FrameLayout& layout) {
  if (implementation.compile_error) {
    throw Failure(Status::compile_error, *implementation.compile_error);
  }
  const CaseKind& kind = kind_of(test_case);
  kind.require_able(implementation, context);
  if (const auto known = kind.working_bytes(test_case, implementation, context, math)) {
    return *known;
  }

  int64_t constants = 0;
  int64_t largest = 0;
  for (const Workload::Input& input : test_case.workload.inputs) {
    if (!input.constant) continue;
    constants = checked_add(constants, byte_size(input.type));
    largest = std::max(largest, byte_size(input.type));
  }
  // A peer repacks one constant at a time.
  if (implementation.role == Role::peer) return checked_add(constants, largest);
  if (!implementation.is_user_code() || layout.in_place) return constants;
  // The harness keeps the outputs of two of its timed calls, or of more if they are small.
  int64_t audited = 0;
  for (const Workload::Output& output : test_case.workload.outputs) {
    audited = checked_add(audited, checked_mul(2, byte_size(output.type)));
  }
  // Inputs that cannot be generated again are kept with them.
  if (kind.traits().holds_draws) audited = checked_mul(2, layout.bytes);
  return checked_add(constants, audited);
}

/// Bytes of memory on each side.
struct Needs {
  int64_t host = 0;
  int64_t device = 0;
};

Needs needs_of(const Implementation& implementation, int64_t working, const FrameLayout& layout,
               const DeviceInfo& device) {
  // A runner may know nothing of frames in place.
  const bool copies = !layout.in_place || implementation.role == Role::runner;
  const int64_t frame = copies ? layout.bytes : 0;
  if (device.backend == "cpu" || implementation.role == Role::runner) {
    return {checked_add(frame, working)};
  }
  const int64_t resident = checked_add(layout.bytes, working);
  if (!is_gpu(device) || device.memory_bytes == 0) return {checked_add(frame, resident)};
  // A process's context in the driver, its libraries' workspaces, and the block that it flushes
  // with.
  const int64_t overhead = std::min(device.memory_bytes / 16, int64_t{1} << 30);
  // A user's constants and audited outputs pass through the host, wherever the kernel runs.
  return {checked_add(frame, implementation.is_user_code() ? working : 0),
          checked_add(resident, overhead)};
}

}  // namespace

void admit(const Case& test_case, const Context& context, Math math, const Oracle& oracle,
           int64_t available, std::span<Implementation* const> implementations,
           std::span<Result> results) {
  const FrameLayout layout = kind_of(test_case).frame_layout(test_case);
  const DeviceInfo device = Access::backend(context)->info();
  // Exact and inexact results each need a reference of their own.
  const int64_t references = math == Math::fast && implementations.size() > 1 ? 2 : 1;
  // On the device, the harness has only its probes.
  Needs taken{
      checked_add(StagingArea::bytes_needed(layout), checked_mul(references, oracle.bytes())),
      uncached_bytes(device)};
  for (std::size_t i = 0; i < implementations.size(); ++i) {
    try {
      const int64_t own = working_bytes(*implementations[i], test_case, context, math, layout);
      const Needs added = needs_of(*implementations[i], own, layout, device);
      const Needs needed{checked_add(taken.host, added.host),
                         checked_add(taken.device, added.device)};
      if (added.device > 0 && needed.device > device.memory_bytes) {
        throw Failure(
            Status::resource_exceeded,
            fmt::format("running this case needs {} of the device's memory, and {} has {}",
                        format_bytes(needed.device), device.device,
                        format_bytes(device.memory_bytes)));
      }
      if (needed.host > available) {
        throw Failure(Status::resource_exceeded,
                      fmt::format("running and checking this case needs {} of memory, and {} is "
                                  "available",
                                  format_bytes(needed.host), format_bytes(available)));
      }
      taken = needed;
    } catch (const std::exception& error) {
      results[i].status = status_of(error);
      results[i].message = error.what();
    }
  }
}

}  // namespace kingpost
