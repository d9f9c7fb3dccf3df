// A graph in kingpost's own worker.
#include "graph/access.h"
#include "graph/preview.h"
#include "graph/running/run_list.h"
#include "harness/cases/graph/graph.h"
#include "harness/executors/on_device.h"
#include "harness/inputs/generator.h"
#include "kingpost/error.h"
#include "kingpost/program.h"
#include "runtime/machine.h"

namespace kingpost {
namespace {

/// Gives the context the job's choices, if it has any, and returns it.
const Context& with_choices(const Context& context, const Job& job) {
  if (job.choices) {
    Access::backend(context)->tuning() = std::make_shared<const Tuning>(*job.choices, "the tuner");
  }
  return context;
}

class CompiledCase final : public PreparedOnDevice {
 public:
  // Constants are generated as they are packed, so that they are never held twice.
  explicit CompiledCase(const Job& job)
      : PreparedOnDevice(job, Constants::left_out),
        graph_(graph_of(job.workload, draw_inputs(job.workload, job.seed))),
        options_{.math = job.math, .weights = weights_in(job.parameters)},
        program_(compile(with_choices(context(), job), graph_, options_)) {
    attach_tensors();
  }

  Preparation preparation() const override {
    const Plan& plan = Access::run_list(program_).plan();
    Preparation said{plan.is_inexact(), !plan.tuned_steps.empty()};
    if (options_.weights == Weights::stored) return said;
    said.route = "int8";
    said.types = {"int8", "int8", ""};
    return said;
  }

  // The old program lives until the new one has taken the packed constants that they share.
  bool recompile(const Job& job) override {
    const int64_t bytes = preview(with_choices(context(), job), graph_, options_).bytes;
    if (bytes > available_memory() / 4 * 3) return false;
    try {
      program_ = compile(context(), graph_, options_);
      attach_tensors();
      return true;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::resource_exceeded) throw;
      return false;
    }
  }

  void call(std::span<const ConstView> inputs, std::span<const View> outputs) override {
    if (on_host()) return program_.run(inputs, outputs);
    Access::run_list(program_).enqueue();
  }

 private:
  void attach_tensors() {
    if (!on_host()) Access::run_list(program_).attach(device_inputs(), device_outputs());
  }

  Graph graph_;
  CompileOptions options_;
  Program program_;
};

}  // namespace

std::unique_ptr<Prepared> prepare_graph(const Job& job) {
  return std::make_unique<CompiledCase>(job);
}

}  // namespace kingpost
