#include "harness/oracle.h"

#include <random>

#include "harness/inputs.h"
#include "harness/projection.h"

namespace kingpost {
namespace {

class GraphOracle final : public Oracle {
 public:
  GraphOracle(const Case& test_case, std::uint64_t seed, Parallel& parallel)
      : case_(test_case), seed_(seed), parallel_(parallel) {}

  std::vector<SourcePtr> draw(std::uint64_t draw) override {
    return draw_inputs(case_.workload, seed_, draw);
  }

  std::unique_ptr<Expectation> expect(const std::vector<SourcePtr>& inputs, Math math) override {
    std::vector<SourcePtr> varying;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!case_.workload.inputs.at(i).constant) varying.push_back(inputs[i]);
    }
    const Graph graph = build_graph(case_.workload, inputs);
    if (is_projected(case_)) {
      return expect_by_projection(graph, varying, std::random_device()(), parallel_, math);
    }
    return kingpost::expect(graph, varying, case_.rule, parallel_, math);
  }

  int64_t bytes() const override {
    const Graph graph = build_graph(case_.workload);
    return is_projected(case_) ? projection_bytes(graph) : expectation_bytes(graph);
  }

 private:
  const Case& case_;
  std::uint64_t seed_;
  Parallel& parallel_;
};

}  // namespace

bool is_projected(const Case& test_case) {
  if (test_case.workload.is_llama()) return false;
  // A suite's own rule speaks of every element's true value.
  return !test_case.rule.allclose && !test_case.rule.relative_l2 &&
         needs_projection(build_graph(test_case.workload));
}

std::unique_ptr<Oracle> make_graph_oracle(const Case& test_case, std::uint64_t seed,
                                          Parallel& parallel) {
  return std::make_unique<GraphOracle>(test_case, seed, parallel);
}

}  // namespace kingpost
