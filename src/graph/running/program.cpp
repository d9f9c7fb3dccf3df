#include "kingpost/program.h"

#include <mutex>

#include "base/error.h"
#include "graph/access.h"
#include "graph/preview.h"
#include "graph/running/run_lists.h"
#include "runtime/float_mode.h"

namespace kingpost {
namespace {

RunLists& checked(const std::unique_ptr<RunLists>& steps) {
  if (!steps) reject("this Program has been moved from");
  return *steps;
}

}  // namespace

Program::Program(std::unique_ptr<RunLists> steps) : steps_(std::move(steps)) {}
Program::Program(Program&&) noexcept = default;
Program& Program::operator=(Program&&) noexcept = default;
Program::~Program() = default;

void Program::run(std::span<const ConstView> inputs, std::span<const View> outputs) {
  checked(steps_).run(inputs, outputs, {});
}

std::string Program::explain() const { return checked(steps_).longest().plan().explain(); }

Program Access::program(std::unique_ptr<RunLists>&& steps) { return Program(std::move(steps)); }

RunList& Access::run_list(const Program& program) { return checked(program.steps_).longest(); }

void Access::run(Program& program, std::span<const ConstView> inputs, std::span<const View> outputs,
                 const Checkpoint& checkpoint) {
  checked(program.steps_).run(inputs, outputs, checkpoint);
}

Program compile_with(const Context& context, const Graph& graph, const CompileOptions& options,
                     const KernelChoice& choose, const Checkpoint& checkpoint) {
  const std::shared_ptr<Backend>& backend = Access::backend(context);
  const std::lock_guard turn(backend->turn());
  const StandardFloatMode mode;
  return Access::program(
      std::make_unique<RunLists>(backend, Access::data(graph), options, choose, checkpoint));
}

Program compile(const Context& context, const Graph& graph, const CompileOptions& options) {
  return compile_with(context, graph, options, {});
}

Preview preview(const Context& context, const Graph& graph, const CompileOptions& options) {
  const Plan plan = make_plan(Access::data(graph), *Access::backend(context), options);
  return {plan.bytes(), plan.explain()};
}

}  // namespace kingpost
