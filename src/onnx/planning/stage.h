// A model runs in stages. One ends where a shape or a branch depends on data, which is never in
// most models.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "onnx/node_call.h"

namespace kingpost::onnx {

/// How far a run has come.
struct Progress {
  struct Slot {
    TensorType type;
    /// Null if the run holds the tensor.
    SourcePtr constant{};
  };
  int position = 0;
  /// The values that are still to be read, but for the model's own constants.
  std::map<int, Slot> slots{};
};

/// There is a type for each of the model's inputs.
Progress at_start(const Model& model, const std::vector<TensorType>& inputs);

struct Stage {
  /// It may have no outputs.
  Graph graph;
  /// For each of the graph's inputs, the value or the noise that it is. The first stage starts
  /// with the model's inputs.
  std::vector<std::variant<int, Noise>> reads{};
  /// The value of each of its outputs. Those of the last stage are the model's wanted outputs.
  std::vector<int> writes{};
  /// The value whose elements the next stage needs as a constant. Empty for the last.
  std::optional<int> question{};
  Progress end{};
};

/// Translates a model for the sizes of a run. Arithmetic on shapes is done here, and never reaches
/// a graph.
class StageTranslator {
 public:
  /// Gives a value of a graph that depends only on constants.
  using Compute = std::function<SourcePtr(const GraphData& graph, int value)>;

  /// The model must outlive it.
  StageTranslator(const Model& model, Compute compute)
      : model_(model), compute_(std::move(compute)), memos_(model.nodes.size()) {}

  /// `outputs` are the values that the run wants.
  Stage translate(const Progress& start, const std::vector<int>& outputs);

 private:
  class Translation;
  /// What a node of small constants last gave. So the next plan repeats only what has changed, and
  /// what it derives from weights is recognised as packed already.
  struct Memo {
    std::vector<SourcePtr> inputs, outputs;
  };

  const Model& model_;
  Compute compute_;
  std::vector<Memo> memos_;
};

}  // namespace kingpost::onnx
