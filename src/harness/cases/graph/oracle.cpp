// A graph's inputs, from their recipes, and its outputs, from the operators' references.
#include <algorithm>
#include <random>

#include "base/dtype.h"
#include "graph/passes/passes.h"
#include "harness/cases/graph/graph.h"
#include "harness/checking/graph_bound.h"
#include "harness/checking/projection.h"
#include "harness/inputs/generator.h"

namespace kingpost {
namespace {

bool is_unit_gain(const Workload::Input& input) {
  return is_neutral(input) && input.recipe.offset == 1;
}

/// A result in int8 is held to a reference that rounds alike, but its error is from the float one.
class RoundedExpectation final : public Expectation {
 public:
  RoundedExpectation(std::unique_ptr<Expectation> floats, std::unique_ptr<Expectation> rounded)
      : floats_(std::move(floats)), rounded_(std::move(rounded)) {}

  CheckReport check(std::span<const ConstView> outputs, Parallel& parallel) const override {
    return floats_->check(outputs, parallel);
  }

  CheckReport check_as(const StatedTypes& types, std::span<const ConstView> outputs,
                       Parallel& parallel) const override {
    if (types.weights != "int8") return check(outputs, parallel);
    CheckReport report = rounded_->check(outputs, parallel);
    report.method += ", rounded to int8 alike; the error is from the float result";
    report.relative_error = check(outputs, parallel).relative_error;
    return report;
  }

  bool finite() const override { return floats_->finite() && rounded_->finite(); }
  bool admits_zeros() const override { return rounded_->admits_zeros(); }
  std::vector<WantedOutput> wanted() const override { return rounded_->wanted(); }
  bool admits(std::span<const WantedOutput> outputs) const override {
    return rounded_->admits(outputs);
  }
  void dump(const std::filesystem::path& folder) const override { rounded_->dump(folder); }

 private:
  std::unique_ptr<Expectation> floats_, rounded_;
};

class GraphOracle final : public Oracle {
 public:
  GraphOracle(const Case& test_case, std::uint64_t seed, Parallel& parallel)
      : case_(test_case), seed_(seed), parallel_(parallel) {}

  std::vector<SourcePtr> draw(std::uint64_t draw) override {
    return draw_inputs(case_.workload, seed_, draw);
  }

  std::shared_ptr<const Expectation> expect(const std::vector<SourcePtr>& inputs, Math math,
                                            Variation variation) override {
    std::vector<SourcePtr> varying;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!case_.workload.inputs.at(i).constant) varying.push_back(inputs[i]);
    }
    const Graph graph = graph_of(case_.workload, inputs);
    if (is_projected(case_)) {
      return expect_by_projection(graph, varying, std::random_device()(), parallel_, math);
    }
    auto floats = kingpost::expect(graph, varying, case_.rule, parallel_, math, variation);
    if (weights_in(case_.parameters) == Weights::stored) return floats;
    return std::make_shared<RoundedExpectation>(
        std::move(floats),
        kingpost::expect(with_int8_weights(graph), varying, {}, parallel_, math, variation));
  }

  DrawTraits traits() override {
    const std::vector<Workload::Input>& inputs = case_.workload.inputs;
    DrawTraits traits{.has_unit_gains = std::ranges::any_of(inputs, is_unit_gain)};
    for (const Workload::Input& input : inputs) {
      const bool varies = !input.constant && input.recipe.scale != 0;
      traits.varies = traits.varies || varies;
      traits.freedoms.push_back(varies && is_float(input.type.dtype) ? Freedom::any
                                                                     : Freedom::fixed);
    }
    return traits;
  }

  int64_t bytes() const override {
    const Graph graph = graph_of(case_.workload);
    if (is_projected(case_)) return projection_bytes(graph);
    // The last draw's outputs are kept, to test the bound with.
    int64_t bytes = bounded_outputs_bytes(graph);
    for (const Workload::Output& output : case_.workload.outputs) {
      bytes = checked_add(
          bytes, checked_mul(element_count(output.type.shape), ReferenceTensor::bytes_per_element));
    }
    return bytes;
  }

 private:
  const Case& case_;
  std::uint64_t seed_;
  Parallel& parallel_;
};

}  // namespace

bool is_projected(const Case& test_case) {
  // A suite's own rule speaks of every element's true value.
  return !test_case.rule.allclose && !test_case.rule.relative_l2 &&
         weights_in(test_case.parameters) == Weights::stored &&
         needs_projection(graph_of(test_case.workload));
}

std::unique_ptr<Oracle> make_graph_oracle(const Case& test_case, std::uint64_t seed,
                                          Parallel& parallel) {
  return std::make_unique<GraphOracle>(test_case, seed, parallel);
}

}  // namespace kingpost
