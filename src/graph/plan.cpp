#include "graph/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/shape.h"
#include "graph/choice.h"
#include "graph/passes/passes.h"

namespace kingpost {
namespace {

/// Has no kernel if there is no winner, or if that has gone stale.
NamedKernel plan_winner(Task& task, Backend& backend) {
  const Tuning* tuning = backend.tuning().get();
  if (tuning == nullptr) return {};
  const std::string problem = describe_problem(task);
  const Choice* winner = tuning->find(problem);
  if (winner == nullptr) return {};
  try {
    NamedKernel planned = plan_choice(task, backend, *winner);
    const KnobValues refused = refused_knobs(*planned.kernel, winner->knobs);
    if (!refused.empty()) reject("'{}' cannot take {}", planned.name, knobs_text(refused));
    return planned;
  } catch (const Error& error) {
    tuning->report_stale(problem, error.what());
    task.settings.clear();
    return {};
  }
}

NamedKernel plan_candidate(const Step& step, Backend& backend, const KernelChoice& choose) {
  const std::vector<Candidate> candidates = backend.candidates(step.task);
  if (candidates.empty()) {
    fail(ErrorKind::unsupported, "the {} back end has no kernel for {}{}{}", backend.info().backend,
         step.label, step.layers.empty() ? "" : " in ", fmt::join(step.layers, ", "));
  }
  const Candidate& chosen = choose ? choose(candidates) : candidates.front();
  return {chosen.name, chosen.plan()};
}

void choose_kernels(Plan& plan, Backend& backend, Math math, const KernelChoice& choose) {
  for (Step& step : plan.schedule.steps) {
    step.task.math = math;
    NamedKernel planned = choose ? NamedKernel{} : plan_winner(step.task, backend);
    if (planned.kernel) {
      plan.tuned_steps.push_back(plan.kernels.size());
    } else {
      planned = plan_candidate(step, backend, choose);
    }
    plan.kernels.push_back(std::move(planned.kernel));
    plan.kernel_names.push_back(planned.name);
    plan.scratch_bytes = std::max(plan.scratch_bytes, plan.kernels.back()->scratch_bytes());
    plan.constant_bytes = checked_add(plan.constant_bytes, plan.kernels.back()->packed_bytes());
  }
}

void plan_memory(Plan& plan) {
  const Schedule& schedule = plan.schedule;
  std::map<int, Temporary> temporaries;
  std::set<int> constants;
  for (int index = 0; index < std::ssize(schedule.steps); ++index) {
    const Step& step = schedule.steps[index];
    for (int operand = 0; operand < std::ssize(step.reads); ++operand) {
      const int storage = step.reads[operand].storage;
      if (temporaries.contains(storage)) temporaries[storage].last_step = index;
      if (schedule.storages[storage].constant && !plan.kernels[index]->packs(operand)) {
        constants.insert(storage);
      }
    }
    for (const auto& [storage, offset] : step.writes) {
      if (storage < 0 || std::ranges::count(schedule.outputs, storage) != 0) continue;
      if (schedule.storages[storage].is_state) continue;
      const Temporary first{storage, byte_size(schedule.storages[storage].type), index};
      temporaries.emplace(storage, first).first->second.last_step = index;
    }
  }
  for (const auto& [storage, temporary] : temporaries) plan.temporaries.push_back(temporary);
  plan.arena_bytes = place_temporaries(plan.temporaries);
  for (const GraphData::ValueInfo& storage : schedule.storages) {
    if (storage.is_state) plan.state_bytes = checked_add(plan.state_bytes, byte_size(storage.type));
  }
  for (const int storage : constants) {
    plan.plain_constants.push_back(storage);
    const int64_t bytes = byte_size(schedule.storages[storage].type);
    plan.constant_bytes = checked_add(plan.constant_bytes, bytes);
  }
}

std::string storage_names(const Schedule& schedule, const std::vector<Binding>& bindings) {
  std::string text;
  for (const auto& [storage, offset] : bindings) {
    if (storage >= 0) text += (text.empty() ? "" : ", ") + schedule.storages[storage].name;
  }
  return text;
}

}  // namespace

int64_t Plan::bytes() const {
  return checked_add(checked_add(arena_bytes, scratch_bytes),
                     checked_add(constant_bytes, state_bytes));
}

bool Plan::is_inexact() const {
  return std::ranges::any_of(kernels, [](const auto& kernel) { return kernel->is_inexact(); });
}

std::string Plan::explain() const {
  std::string text;
  for (std::size_t index = 0; index < kernels.size(); ++index) {
    const Step& step = schedule.steps[index];
    text += fmt::format("step {}: {} ({}) -> {}{}{}\n  {}: {}{}{}\n", index + 1, step.label,
                        storage_names(schedule, step.reads), storage_names(schedule, step.writes),
                        step.layers.empty() ? "" : " in ", fmt::join(step.layers, ", "),
                        kernel_names[index], kernels[index]->describe(),
                        kernels[index]->is_inexact() ? " (inexact)" : "",
                        std::ranges::count(tuned_steps, index) != 0 ? " (tuned)" : "");
  }
  text += fmt::format("memory: {} of constants, {} of temporaries, {} of scratch\n",
                      format_bytes(constant_bytes), format_bytes(arena_bytes),
                      format_bytes(scratch_bytes));
  if (state_bytes != 0) text += fmt::format("  and {} of state\n", format_bytes(state_bytes));
  for (const Temporary& temporary : temporaries) {
    const GraphData::ValueInfo& storage = schedule.storages[temporary.storage];
    text += fmt::format("  {} {}: {} at offset {}, steps {} to {}\n", storage.name,
                        to_string(storage.type), format_bytes(temporary.bytes), temporary.offset,
                        temporary.first_step + 1, temporary.last_step + 1);
  }
  return text;
}

Plan make_plan(const GraphData& graph, Backend& backend, const CompileOptions& options,
               const KernelChoice& choose) {
  if (graph.outputs.empty()) reject("compile: the graph has no outputs");
  Plan plan;
  plan.schedule = make_schedule(run_passes(graph, options, backend), backend, options);
  choose_kernels(plan, backend, options.math, choose);
  plan_memory(plan);
  return plan;
}

}  // namespace kingpost
