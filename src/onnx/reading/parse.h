// Parsing a model without copying its weights.
#pragma once

#include <kingpost_onnx.pb.h>

#include <map>
#include <string_view>
#include <vector>

namespace kingpost::onnx {

struct ParsedModel {
  schema::ModelProto proto;
  /// The `raw_data` of the graph's initialisers, which is left out of `proto`.
  std::map<const schema::TensorProto*, std::string_view> raw_data;
};

/// The views refer to `bytes`.
void parse_model(std::string_view bytes, ParsedModel& parsed);

// Fields that are newer than the oldest schema with which kingpost builds.

std::string overload_of(const schema::NodeProto& node);
std::string overload_of(const schema::FunctionProto& function);
std::vector<schema::AttributeProto> default_attributes(const schema::FunctionProto& function);

}  // namespace kingpost::onnx
