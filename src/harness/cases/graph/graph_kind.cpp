#include <fmt/core.h>

#include "graph/access.h"
#include "graph/passes/passes.h"
#include "graph/preview.h"
#include "harness/cases/graph/graph.h"
#include "harness/cases/graph/onnx_model.h"
#include "kingpost/error.h"

namespace kingpost {
namespace {

class GraphKind final : public CaseKind {
 public:
  GraphKind() : CaseKind({.name = "graph"}) {}

  Cost cost(const Case& test_case) const override {
    const Graph graph = graph_of(test_case.workload);
    const bool rounds = weights_in(test_case.parameters) == Weights::int8;
    return cost_of(Access::data(rounds ? with_int8_weights(graph) : graph));
  }

  Overview overview(const Case& test_case, const Context& context, Math math) const override {
    Overview shown;
    try {
      const Graph graph = graph_of(test_case.workload);
      const Cost whole = cost_of(Access::data(graph));
      shown.flops = whole.flops;
      shown.memory = shown.bytes = checked_add(whole.bytes_read, whole.bytes_written);
      const Preview plan =
          preview(context, graph, {.math = math, .weights = weights_in(test_case.parameters)});
      shown.memory = checked_add(plan.bytes, bytes_passed_in_and_out(test_case.workload));
      shown.explanation = plan.explanation;
    } catch (const Error& error) {
      // A user's kernel or a runner may still be able to run the case.
      shown.explanation = fmt::format("kingpost cannot plan this case: {}", error.what());
    }
    return shown;
  }

  Effort effort(const Case& test_case) const override {
    return {CaseKind::effort(test_case).distinct_bytes, is_projected(test_case)};
  }

  std::unique_ptr<Oracle> oracle(const Case& test_case, const Settings& settings,
                                 Parallel& parallel) const override {
    return make_graph_oracle(test_case, settings.seed, parallel);
  }

  // A large case of one operator is spared the second reference.
  bool compares_draws(const Case& test_case, bool varies) const override {
    return !is_projected(test_case) && (varies || test_case.workload.nodes.size() != 1);
  }

  std::optional<int64_t> working_bytes(const Case& test_case, const Implementation& implementation,
                                       const Context& context, Math math) const override {
    if (implementation.role != Role::ours) return std::nullopt;
    return preview(context, graph_of(test_case.workload), {.math = math}).bytes;
  }

  FrameLayout frame_layout(const Case& test_case) const override {
    return lay_out_frame(test_case.workload);
  }

  std::unique_ptr<Prepared> prepare(const Job& job) const override { return prepare_graph(job); }
};

}  // namespace

Graph graph_of(const Workload& workload, const std::vector<SourcePtr>& sources) {
  return workload.onnx_path.empty() ? build_graph(workload, sources) : onnx_graph(workload);
}

const CaseKind& graph_kind() {
  static const GraphKind kind;
  return kind;
}

}  // namespace kingpost
