#include "harness/session/admission.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/shape.h"
#include "graph/access.h"
#include "graph/preview.h"
#include "harness/device.h"
#include "harness/failure.h"
#include "harness/foreign/foreign.h"
#include "harness/llama/llama.h"
#include "harness/session/stage.h"

namespace kingpost {
namespace {

/// What a worker holds besides its frame, as far as that can be known. Throws if it cannot run.
int64_t working_bytes(const Contestant& contestant, const Case& test_case, const Context& context,
                      Math math, const FrameLayout& layout) {
  if (contestant.compile_error) throw Failure(Status::compile_error, *contestant.compile_error);
  if (test_case.task_file && test_case.task_file->is_model) {
    if (contestant.role == Role::ours && !Access::backend(context)->uses_host_memory()) {
      throw Failure(Status::unsupported, "kingpost runs PyTorch models only with --backend cpu");
    }
    if (!contestant.runs_models && !contestant.is_user_code()) {
      throw Failure(Status::unsupported, "it cannot run a PyTorch model");
    }
    // All but eager PyTorch keep a packed copy of the weights.
    return checked_mul(contestant.name == eager_name ? 1 : 2, test_case.task_file->weight_bytes);
  }
  if (test_case.task_file && !contestant.is_user_code()) {
    throw Failure(Status::unsupported, "only the task file defines this operator");
  }
  if (test_case.workload.is_llama()) {
    if (contestant.role == Role::ours) {
      return llama_decoder_bytes(context, math, test_case.workload);
    }
    if (contestant.role == Role::kernel || contestant.role == Role::baseline) {
      throw Failure(Status::unsupported, "a kernel cannot run a whole Llama model; a runner can");
    }
  }
  if (contestant.role == Role::ours) {
    return preview(context, build_graph(test_case.workload), {.math = math}).bytes;
  }

  int64_t constants = 0;
  int64_t largest = 0;
  for (const Workload::Input& input : test_case.workload.inputs) {
    if (!input.constant) continue;
    constants = checked_add(constants, byte_size(input.type));
    largest = std::max(largest, byte_size(input.type));
  }
  // A peer repacks one constant at a time.
  if (contestant.role == Role::peer) return checked_add(constants, largest);
  if (!contestant.is_user_code() || layout.in_place) return constants;
  // The harness keeps the outputs of two of its timed calls, or of more if they are small.
  int64_t audited = 0;
  for (const Workload::Output& output : test_case.workload.outputs) {
    audited = checked_add(audited, checked_mul(2, byte_size(output.type)));
  }
  // A task's inputs are kept with them.
  if (test_case.task_file) audited = checked_mul(2, layout.bytes);
  return checked_add(constants, audited);
}

/// Bytes of memory on each side.
struct Needs {
  int64_t host = 0;
  int64_t device = 0;
};

Needs needs_of(const Contestant& contestant, int64_t working, const FrameLayout& layout,
               const DeviceInfo& device) {
  // A runner may know nothing of frames in place.
  const bool copies = !layout.in_place || contestant.role == Role::runner;
  const int64_t frame = copies ? layout.bytes : 0;
  if (device.backend == "cpu" || contestant.role == Role::runner) {
    return {checked_add(frame, working)};
  }
  const int64_t resident = checked_add(layout.bytes, working);
  if (!is_gpu(device) || device.memory_bytes == 0) return {checked_add(frame, resident)};
  // A process's context in the driver, its libraries' workspaces, and the block that it flushes
  // with.
  const int64_t overhead = std::min(device.memory_bytes / 16, int64_t{1} << 30);
  // A user's constants and audited outputs pass through the host, wherever the kernel runs.
  return {checked_add(frame, contestant.is_user_code() ? working : 0),
          checked_add(resident, overhead)};
}

}  // namespace

void admit(const Case& test_case, const Context& context, Math math, const Oracle& oracle,
           int64_t available, std::span<Contestant* const> contestants, std::span<Result> results) {
  const FrameLayout layout = lay_out_frame(test_case.workload);
  const DeviceInfo device = Access::backend(context)->info();
  // Exact and inexact results each need a reference of their own.
  const int64_t references = math == Math::fast && contestants.size() > 1 ? 2 : 1;
  // On the device, the harness has only its probes.
  Needs taken{checked_add(Stage::bytes_needed(layout), checked_mul(references, oracle.bytes())),
              uncached_bytes(device)};
  for (std::size_t i = 0; i < contestants.size(); ++i) {
    try {
      const int64_t own = working_bytes(*contestants[i], test_case, context, math, layout);
      const Needs added = needs_of(*contestants[i], own, layout, device);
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
