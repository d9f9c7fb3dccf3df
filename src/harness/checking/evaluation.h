// Running a graph's references in order.
#pragma once

#include <functional>
#include <vector>

#include "harness/checking/wanted_output.h"
#include "kingpost/program.h"

namespace kingpost {

struct Evaluation {
  Math math = Math::exact;
  /// Takes each input to have been rounded to f32 once more, as by a kernel that scales it first.
  bool rounded_inputs = false;
  /// Sees each operator's results before the next reads them, and may change them.
  std::function<void(const WantedOutput&)> visit{};
};

/// `inputs` has a source for each input that is not a constant.
std::vector<WantedOutput> evaluate_in_f64(const Graph& graph, const std::vector<SourcePtr>& inputs,
                                          Parallel& parallel, const Evaluation& evaluation = {});

/// The most memory that it holds at once.
int64_t evaluation_bytes(const Graph& graph);

}  // namespace kingpost
