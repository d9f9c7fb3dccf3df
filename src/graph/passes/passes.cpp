#include "graph/passes/passes.h"

#include <fmt/format.h>

#include <array>

#include "base/error.h"
#include "graph/access.h"
#include "graph/passes/rules.h"
#include "ops/model_parts/update.h"

namespace kingpost {
namespace {

struct Pass {
  std::string_view name;
  Rule (*rule)(const PassInput&);
  /// A graph whose length varies is planned again in its runs, when the memory behind its constants
  /// may be gone. So it does without such a pass.
  bool derives_constants = false;
};

constexpr auto pass_table = std::to_array<Pass>({
    {"simplify", simplify},
    {"merge_duplicates", merge_duplicates},
    {"recognise_activations", recognise_activations},
    {"recognise_norms", recognise_norms},
    {"recognise_rope", recognise_rope},
    {"recognise_attention", recognise_attention},
    // Each layer has now made its own mask and tables.
    {"merge_duplicates", merge_duplicates},
    {"open_group_norms", open_group_norms},
    {"sink_views", sink_views},
    {"fold_scales", fold_scales, true},
    {"fold_constants", fold_constants, true},
    {"join_products", join_products, true},
    {"fold_constants", fold_constants, true},
});

/// An update overwrites its state, so whatever else read that would depend on the steps' order.
void check_updates(const GraphData& graph) {
  const std::vector<int> uses = count_uses(graph);
  for (const GraphData::Node& update : graph.nodes) {
    if (!is_update(*update.op) || uses[update.inputs.front()] == 1) continue;
    reject("compile: {} is updated, so only the update's result may be read",
           graph.values[update.inputs.front()].name);
  }
}

bool is_pad(const GraphData::Node& node) { return node.op->name() == "pad"; }

bool has_bytes(const GraphData::Node& node) {
  return node.op->name() == "dequantize_linear" || node.op->arithmetic() == Arithmetic::int8;
}

}  // namespace

std::vector<std::string> pass_names() {
  std::vector<std::string> names{"recognise_quantized", "fold_pads"};  // On whole composites.
  for (const Pass& pass : pass_table) {
    if (std::ranges::count(names, pass.name) == 0) names.emplace_back(pass.name);
  }
  names.insert(names.end(), {"fuse", "elide_copies", "choose_layouts"});  // These work on steps.
  return names;
}

bool runs_pass(const CompileOptions& options, std::string_view name) {
  return options.fuse && std::ranges::count(options.without, name) == 0;
}

GraphData run_passes(const GraphData& graph, const CompileOptions& options, Backend& backend) {
  for (const std::string& name : options.without) {
    if (std::ranges::count(pass_names(), name) != 0) continue;
    reject("compile: there is no pass '{}'; there are {}", name, fmt::join(pass_names(), ", "));
  }
  check_updates(graph);
  const bool varies = maximum_length(graph) != 0;
  const auto result = std::make_shared<GraphData>(graph);
  drop_dead_nodes(*result);
  const auto apply = [&](Rule (*make_rule)(const PassInput&)) {
    return rewrite(result, make_rule({*result, backend}));
  };
  // A pass may declare composites of its own.
  const auto expand_all = [&] {
    const auto is_left = [&](auto& node) { return needs_expanding(node.op, backend); };
    while (std::ranges::any_of(result->nodes, is_left)) apply(expand);
  };
  if (runs_pass(options, "recognise_quantized") && std::ranges::any_of(result->nodes, has_bytes)) {
    apply(recognise_quantized);
  }
  if (runs_pass(options, "fold_pads") && !varies && std::ranges::any_of(result->nodes, is_pad)) {
    apply(fold_pads);
  }
  expand_all();
  for (const Pass& pass : pass_table) {
    if (!runs_pass(options, pass.name) || (varies && pass.derives_constants)) continue;
    if (apply(pass.rule)) expand_all();
  }
  if (options.weights == Weights::int8) {
    if (varies) reject("compile: int8 weights are not for a graph whose length varies");
    if (rewrite(result, quantize_weights(backend.constants()))) expand_all();
  }
  return std::move(*result);
}

Graph with_int8_weights(const Graph& graph) {
  const auto result = std::make_shared<GraphData>(Access::data(graph));
  ConstantCache constants;
  rewrite(result, quantize_weights(constants));
  return Access::graph(result);
}

}  // namespace kingpost
