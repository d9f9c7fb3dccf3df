#include "harness/profile/profiler.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/shape.h"
#include "harness/executors/executors.h"
#include "harness/inputs/generator.h"
#include "harness/launch/compiler.h"
#include "harness/run/implementation_run.h"
#include "harness/session/user_winners.h"
#include "harness/timing/stopwatch.h"
#include "harness/worker/case_caller.h"

namespace kingpost {
namespace {

/// Untimed, so that it starts no rivals.
Settings for_profiling(Settings settings) {
  settings.timed = false;
  settings.without_ours = !settings.kernels.empty();
  return settings;
}

/// Empty unless the worker serves a library or a shader.
std::string library_of(const Implementation& implementation) {
  const std::vector<std::string>& words = implementation.worker.command().argv;
  return words.size() == 3 && words[1] == "worker" ? std::filesystem::canonical(words[2]) : "";
}

}  // namespace

Profiler::Profiler(const Settings& settings)
    : resources_(for_profiling(settings)),
      implementations_(start_implementations(resources_.settings(), resources_.memory())) {}

double Profiler::seconds() const { return resources_.settings().budget_seconds.value_or(1); }

Implementation& Profiler::implementation_for(const Case& test_case) {
  const Settings& settings = resources_.settings();
  const CaseKind& kind = kind_of(test_case);
  if (test_case.problem) throw Failure(Status::unsupported, test_case.problem->message);
  if (settings.kernels.empty() && kind.traits().needs_user_kernel) {
    throw Failure(Status::unsupported, "it only defines an operator; give --kernel FILE");
  }
  std::vector<Implementation>& own = by_kind_[kind.traits().name];
  if (own.empty()) own = kind.start_own_implementations(settings, resources_.memory());
  Implementation& chosen = own.empty() ? implementations_.front() : own.front();
  const UserWinners winners(settings, resources_.backend().info(), implementations_);
  chosen.set_parameters(winners.parameters(chosen, test_case), settings);
  if (chosen.compile_error) throw Failure(Status::compile_error, *chosen.compile_error);
  kind.require_able(chosen, resources_.lend(false).context);
  return chosen;
}

void Profiler::with_prepared(const Case& test_case,
                             const std::function<void(Implementation&, double)>& work) {
  Implementation& implementation = implementation_for(test_case);
  const CaseResources lent = resources_.lend(false);
  const std::shared_ptr<Oracle> oracle = oracle_for(test_case, lent);
  StagingArea staging(test_case.workload, kind_of(test_case).frame_layout(test_case), lent.memory);
  Validator validator(test_case, *oracle, staging, lent.parallel, lent.dumps);
  const CaseContext context{test_case, lent.settings, cost_of(test_case), false,
                            false,     staging,       validator,          lent.parallel};
  validator.load_draw(0);
  Result result;
  ImplementationRun run(implementation, result, context, ClockOwner::worker);
  run.enter();
  run.call_unchecked();
  if (run.alive()) work(implementation, run.call_seconds());
  run.leave();
  if (!run.alive()) throw Failure(result.status, result.message);
}

Json Profiler::steps(const Case& test_case) {
  Json recording;
  with_prepared(test_case, [&](Implementation& ours, double call_seconds) {
    recording = ours.worker.profile(seconds(), 10 * call_seconds);
  });
  return recording;
}

KernelProfile Profiler::kernel(const Case& test_case) {
  KernelProfile profile;
  const Settings& settings = resources_.settings();
  with_prepared(test_case, [&](Implementation& kernel, double call_seconds) {
    const std::string library = library_of(kernel);
    const auto loop = [&] {
      // Long enough that stopping the worker in between does not show.
      constexpr double stretch_seconds = 0.05;
      for (const Stopwatch watch; profile.call_ns == 0 || watch.seconds() < seconds();) {
        const int64_t calls = 1 + static_cast<int64_t>(stretch_seconds / call_seconds);
        profile.call_ns = kernel.worker.repeat(1, calls, 0).front() / static_cast<double>(calls);
        call_seconds = profile.call_ns / 1e9;
      }
    };
    sample_process(kernel.worker.process().id(), library, loop, profile);
    if (!library.empty()) return;
    for (const Json& each : kernel.worker.profile(seconds(), call_seconds).value("lines", Json())) {
      profile.lines.push_back({"", each.at("share"), each.at("file"), each.at("line")});
    }
  });
  finish_lines(profile.lines);
  profile.remarks =
      loop_remarks(vectoriser_words(settings.kernels.front(), launch_options(settings)));
  return profile;
}

int64_t Profiler::call_here(const Case& test_case) {
  const Implementation& implementation = implementation_for(test_case);
  const std::string library = library_of(implementation);
  if (implementation.belongs_to_kind || (implementation.is_user_code() && library.empty())) {
    throw Failure(Status::unsupported, "--in-process cannot run Python");
  }
  const CaseResources lent = resources_.lend(false);
  const std::vector<SourcePtr> inputs = oracle_for(test_case, lent)->draw(0);
  Job job{test_case.name,
          test_case.workload,
          test_case.parameters,
          lent.settings.context,
          lent.settings.math,
          {},
          lent.settings.seed,
          [&](int input, std::byte* out) { materialise(*inputs[input], out, lent.parallel); }};
  for (const auto& [name, value] : implementation.parameters) job.parameters[name] = value;
  const FrameLayout layout = lay_out_in_place(job.workload);
  const AlignedMemory frame(layout.bytes);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (const auto offset = layout.inputs[i]) {
      job.fetch(static_cast<int>(i), frame.data() + *offset);
    }
  }
  const std::unique_ptr<Executor> executor = make_executor(library);
  CaseCaller caller(*executor, job, layout, frame.data());
  caller.run(frame.data(), 0);
  int64_t calls = 1;
  for (const Stopwatch watch; watch.seconds() < lent.settings.budget_seconds.value_or(0); ++calls) {
    throw_if_interrupted();
    caller.repeat(1, 0);
  }
  return calls;
}

}  // namespace kingpost
