// A case that is a graph of kingpost's operators.
#pragma once

#include <memory>

#include "harness/cases/case_kind.h"

namespace kingpost {

/// `--weights int8` sets this parameter of a case. Our kernels then round, and rivals need not.
inline constexpr const char* weights_parameter = "weights";
inline Weights weights_in(const Attributes& parameters) {
  const auto found = parameters.find(weights_parameter);
  const bool rounds = found != parameters.end() && found->second == Attribute(std::string("int8"));
  return rounds ? Weights::int8 : Weights::stored;
}

const CaseKind& graph_kind();

/// `build_graph`, or for an ONNX model, its translation with the file's own weights.
Graph graph_of(const Workload& workload, const std::vector<SourcePtr>& sources = {});

/// Whether it is checked by projection, instead of being recomputed.
bool is_projected(const Case& test_case);

/// The case and `parallel` must outlive the oracle.
std::unique_ptr<Oracle> make_graph_oracle(const Case& test_case, std::uint64_t seed,
                                          Parallel& parallel);

std::unique_ptr<Prepared> prepare_graph(const Job& job);

}  // namespace kingpost
