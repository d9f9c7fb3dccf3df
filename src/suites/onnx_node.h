// A case that is one ONNX node, which goes through the importer.
#pragma once

#include <string>
#include <string_view>

#include "onnx/translator.h"
#include "suites/workload.h"

namespace kingpost {

/// Takes "ai.onnx.ConvTranspose", "ConvTranspose" or "conv_transpose". Null if there is none.
const onnx::Translator* find_onnx_operator(std::string_view name);
/// The qualified operator name in a path, such as "ai.onnx.Relu", or nothing.
std::string onnx_name_in_path(std::string_view path);
/// Such as "conv-transpose" or "layer-norm".
std::string suite_name_for(std::string_view onnx_name);
/// Without its letter case and punctuation.
std::string bare_name(std::string_view name);

/// Translates the workload's `onnx_node`. There is a source for each input, null unless it is a
/// constant.
Graph onnx_node_graph(const Workload& workload, const std::vector<SourcePtr>& sources);

/// Sets the types of the outputs of a workload that has an `onnx_node`, and keeps indices within
/// their tables. Where kingpost's operators alone can say the node, they become the workload's
/// nodes. If one does, the ONNX node is dropped.
void lower_onnx_node(Workload& workload);

}  // namespace kingpost
