// An ONNX model as one list of nodes: functions are inlined, and `If` has become jumps.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "base/sizes.h"
#include "kingpost/session.h"
#include "kingpost/source.h"

namespace kingpost::onnx {

struct Translator;

/// Nothing stands for a kind of attribute that no translator reads.
using NodeAttribute =
    std::variant<std::monostate, int64_t, double, std::string, std::vector<int64_t>,
                 std::vector<double>, std::vector<std::string>, SourcePtr>;

struct Node {
  /// Null for a jump, which is taken unless it has an input that is true.
  const Translator* translator = nullptr;
  std::string name{};
  /// The version of the operator's domain.
  int opset = 0;
  /// Indices of values, and -1 for one that is left out.
  std::vector<int> inputs{};
  std::vector<int> outputs{};
  std::map<std::string, NodeAttribute, std::less<>> attributes{};
  int jump_to = 0;
};

struct Model {
  struct ValueInfo {
    std::string name;
    SourcePtr constant{};
    /// The last node that reads it, the number of nodes for an output, or -1.
    int last_use = -1;
  };

  std::vector<ValueInfo> values;
  std::vector<Node> nodes;
  std::vector<ModelPort> inputs, outputs;
  /// The value of each of those.
  std::vector<int> input_values, output_values;
  std::map<std::string, std::string> metadata;
};

/// These throw `unsupported`, with all that is missing, for a model that kingpost cannot run.
Model read_model(const std::filesystem::path& file);
Model read_model_bytes(std::string bytes);

}  // namespace kingpost::onnx
