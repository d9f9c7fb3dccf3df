// An ONNX file as a suite, with a case for each choice of its named sizes.
#pragma once

#include "suites/load.h"

namespace kingpost {

Suite load_onnx_suite(const std::string& path, const LoadOptions& options);

/// Throws `unsupported` if the model is not one graph of fixed shapes.
Graph onnx_graph(const Workload& workload);

}  // namespace kingpost
