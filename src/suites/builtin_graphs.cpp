// The graphs that come with kingpost. They are data, the operators' samples, and one whose length
// varies.
#include <cmath>

#include "base/error.h"
#include "ops/definition.h"
#include "suites/document.h"
#include "suites/embedded.h"
#include "suites/expression.h"
#include "suites/graph_template.h"
#include "suites/values.h"

namespace kingpost {
namespace {

/// PyTorch's Linear layers with their default initialisation, and ReLU after all but the last.
Workload declare_mlp(const Attributes& values) {
  const DType dtype = dtype_named(to_word(values.at("dtype")));
  const std::vector<int64_t> widths = to_list(values.at("widths"));
  if (widths.size() < 2) reject("widths needs the input's and at least one more, as in 1024x256");

  Workload workload;
  auto seed = static_cast<std::uint64_t>(to_integer(values.at("seed")));
  const auto uniform = [&](const std::string& name, const std::vector<int64_t>& shape, double low,
                           double high, bool constant) {
    const Recipe recipe{Distribution::uniform, high - low, low, seed++};
    workload.inputs.push_back({name, checked_tensor_type(dtype, shape), recipe, constant});
  };
  const auto apply = [&](const std::string& op, const std::vector<std::string>& inputs,
                         const std::string& output, const Attributes& attributes) {
    workload.nodes.push_back({op, inputs, {output}, attributes});
    return output;
  };

  uniform("x", {to_integer(values.at("batch")), widths[0]}, 0, 1, false);
  std::string last = "x";
  for (std::size_t layer = 1; layer < widths.size(); ++layer) {
    const std::string n = std::to_string(layer);
    const double bound = 1 / std::sqrt(std::max(1.0, static_cast<double>(widths[layer - 1])));
    uniform("w" + n, {widths[layer], widths[layer - 1]}, -bound, bound, true);
    uniform("b" + n, {widths[layer]}, -bound, bound, true);
    const bool is_last = layer + 1 == widths.size();
    last = apply("matmul", {last, "w" + n}, "product" + n, {{"transpose_b", true}});
    last = apply("add", {last, "b" + n}, is_last ? "y" : "sum" + n, {});
    if (!is_last) last = apply("relu", {last}, "hidden" + n, {});
  }
  workload.outputs.push_back({last, {}});
  return workload;
}

/// `matmul` in MXFP4, whose operands are stored along K whatever `transpose_b` says.
Workload declare_quantized_matmul(const GraphTemplate& product, const Attributes& values) {
  if (!is_unset(values.at("B")) || is_true(values.at("transpose_a")) ||
      is_true(values.at("transpose_out"))) {
    fail(ErrorKind::unsupported, "an MXFP4 product has no B, transpose_a or transpose_out");
  }
  Attributes sizes;
  for (const char* name : {"M", "N", "K", "constant_b", "seed"}) sizes[name] = values.at(name);
  return product.instantiate(sizes);
}

GraphLibrary read_builtin_graphs() {
  GraphLibrary library;
  for (const char* file : {"graphs/operators.json", "graphs/fused.json"}) {
    for (const Field& graph : parse_document(embedded_suite_file(file)).members()) {
      library.emplace(graph.key(), read_graph_template(graph));
    }
  }
  for (const Operator& op : all_operators()) {
    // A case has no state to update, and no recipe draws a NaN.
    if (op.name == "update" || op.name == "isnan" || library.contains(op.name)) continue;
    library.emplace(op.name, sample_template(op));
  }
  library.at("matmul").declare_for_dtype(
      mxfp4_type_name, std::bind_front(declare_quantized_matmul, library.at("matmul_mxfp4")));
  library.emplace("mamba", library.at("selective_scan"));
  const std::vector<GraphTemplate::Variable> mlp_variables{
      {"batch", int64_t{128}}, {"widths", std::vector<int64_t>{1024, 4096, 1024}}};
  library.emplace("mlp", GraphTemplate("mlp", mlp_variables, {}, declare_mlp));
  return library;
}

}  // namespace

std::string_view embedded_suite_file(std::string_view name) {
  for (const EmbeddedFile& file : embedded_suite_files()) {
    if (file.name == name) return file.content;
  }
  fail(ErrorKind::runtime, "suites/{} is missing from this build", name);
}

const GraphLibrary& builtin_graphs() {
  static const GraphLibrary library = read_builtin_graphs();
  return library;
}

}  // namespace kingpost
