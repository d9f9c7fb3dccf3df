#include "base/shape.h"
#include "graph/graph_data.h"
#include "onnx/planning/stage.h"
#include "target.h"

namespace {

using namespace kingpost;

SourcePtr ones(const TensorType& type) { return std::make_shared<Progression>(type, int64_t{1}); }

}  // namespace

// Reads a model and translates its stages, with 2 for each named size and 1 for all that is asked.
void fuzz(std::string_view input) {
  const onnx::Model model = onnx::read_model_bytes(std::string(input));
  std::vector<TensorType> types;
  for (const ModelPort& port : model.inputs) {
    TensorType& type = types.emplace_back(TensorType{port.dtype});
    for (const ModelPort::Size& size : port.shape.value_or(std::vector<ModelPort::Size>())) {
      type.shape.push_back(std::holds_alternative<int64_t>(size) ? std::get<int64_t>(size) : 2);
    }
  }
  onnx::StageTranslator translator(
      model, [](const GraphData& graph, int value) { return ones(graph.values[value].type); });
  for (onnx::Progress start = at_start(model, types);;) {
    const onnx::Stage stage = translator.translate(start, model.output_values);
    if (!stage.question) return require(stage.writes == model.output_values);
    start = stage.end;
    onnx::Progress::Slot& asked = start.slots.at(*stage.question);
    require(!asked.constant);
    asked.constant = ones(asked.type);
  }
}
