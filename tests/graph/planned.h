// What the passes and the planner make of a trial.
#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "graph/access.h"
#include "graph/passes/passes.h"
#include "graph/plan.h"
#include "ops/primitives/view.h"
#include "support/kernels.h"

namespace kingpost::testing {

using Names = std::vector<std::string>;

/// The nodes that the passes leave, but for views.
inline std::vector<GraphData::Node> nodes_after_passes(const Trial& trial,
                                                       const CompileOptions& options = {}) {
  const Context context;
  GraphData graph = run_passes(Access::data(trial.graph()), options, *Access::backend(context));
  std::erase_if(graph.nodes, [](const GraphData::Node& node) {
    return dynamic_cast<const ViewOp*>(node.op.get()) != nullptr;
  });
  return graph.nodes;
}

inline Names operators_after_passes(const Trial& trial, const CompileOptions& options = {}) {
  Names names;
  for (const GraphData::Node& node : nodes_after_passes(trial, options)) {
    names.emplace_back(node.op->name());
  }
  return names;
}

/// The test fails unless the passes leave just these operators, and the results are right.
inline void expect_operators(const Trial& trial, const Names& wanted) {
  EXPECT_EQ(operators_after_passes(trial), wanted) << trial.describe();
  expect_right(trial);
}

/// The test fails if this pass changes which operators there are, or if the results are wrong.
inline void expect_left_alone(const Trial& trial, const std::string& pass) {
  expect_operators(trial, operators_after_passes(trial, {.without = {pass}}));
}

/// The labels of the steps on the processor.
inline Names steps_of(const Trial& trial, const CompileOptions& options = {}) {
  const Context context;
  const Plan plan = make_plan(Access::data(trial.graph()), *Access::backend(context), options);
  Names labels;
  for (const Step& step : plan.schedule.steps) labels.push_back(step.label);
  return labels;
}

}  // namespace kingpost::testing
