#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>

#include "onnx/reading/parse.h"
#include "onnx/reading/stored_bytes.h"

namespace kingpost::onnx {

/// Makes sources of a model's tensors, wherever their elements are stored.
class TensorReader {
 public:
  /// `start` is where `stored` was mapped when it was parsed. Without a `file`, tensors cannot be
  /// external.
  TensorReader(const ParsedModel& parsed, const StoredBytes& stored, const char* start,
               std::optional<std::filesystem::path> file)
      : parsed_(parsed), stored_(stored), start_(start), file_(std::move(file)) {}

  SourcePtr read(const schema::TensorProto& tensor);

 private:
  SourcePtr elements_of(const schema::TensorProto& tensor, const TensorType& type);
  SourcePtr external(const schema::TensorProto& tensor, const TensorType& type);
  const StoredBytes& external_file(const std::string& location);

  const ParsedModel& parsed_;
  const StoredBytes& stored_;
  const char* start_;
  std::optional<std::filesystem::path> file_;
  std::map<std::string, std::shared_ptr<StoredBytes>> external_files_;
  /// A function's tensor is met at each of its calls.
  std::map<const schema::TensorProto*, SourcePtr> sources_;
};

}  // namespace kingpost::onnx
