#include "onnx/whole_graph.h"

#include <set>

#include "base/error.h"
#include "base/shape.h"
#include "graph/graph_data.h"
#include "ops/arguments.h"

namespace kingpost::onnx {

Graph whole_graph(const Model& model, const Progress& start, StageTranslator::Compute compute) {
  const Stage stage =
      StageTranslator(model, std::move(compute)).translate(start, model.output_values);
  if (stage.question) {
    const bool is_named = *stage.question < std::ssize(model.values);
    fail(ErrorKind::unsupported, "a case has fixed shapes, but here they depend on the data in {}",
         is_named ? model.values[*stage.question].name : model.nodes[stage.end.position].name);
  }
  if (std::ranges::any_of(stage.reads, [](const auto& read) { return read.index() != 0; })) {
    fail(ErrorKind::unsupported, "it draws random numbers, so its result cannot be checked");
  }
  return stage.graph;
}

std::optional<int64_t> shortest_table(const GraphData& graph, int value) {
  std::set<int> copies{value};
  std::optional<int64_t> shortest;
  for (const GraphData::Node& node : graph.nodes) {
    const std::string& op = node.op->name();
    if (op == "reshape" || op == "copy" || op == "slice" || op == "squeeze" ||
        op == "expand_dims") {
      if (copies.contains(node.inputs[0])) copies.insert(node.outputs[0]);
    } else if ((op == "take" || op.ends_with("_along_axis")) && copies.contains(node.inputs[1])) {
      const Dims& table = node.op->input(0).shape;
      const int64_t axis = std::get<int64_t>(node.op->attributes().at("axis"));
      shortest = std::min(table[checked_axis(axis, table)], shortest.value_or(INT64_MAX));
    }
  }
  return shortest;
}

}  // namespace kingpost::onnx
