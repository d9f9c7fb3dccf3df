#include "onnx/reading/parse.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <climits>

#include "base/error.h"

namespace kingpost::onnx {
namespace {

using google::protobuf::MessageLite;
using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;

[[noreturn]] void refuse_bytes() {
  reject("this is not an ONNX model, or it is cut off, damaged or nested too deeply");
}

CodedInputStream stream_over(std::string_view bytes) {
  return CodedInputStream(reinterpret_cast<const std::uint8_t*>(bytes.data()),
                          static_cast<int>(bytes.size()));
}

/// Gives the contents of each field of this number, and merges the other fields into `rest`.
std::vector<std::string_view> take_fields(std::string_view bytes, int number, MessageLite* rest) {
  std::vector<std::string_view> taken;
  std::string others;
  CodedInputStream stream = stream_over(bytes);
  for (int start = 0; start < std::ssize(bytes); start = stream.CurrentPosition()) {
    const std::uint32_t tag = stream.ReadTag();
    if (tag == WireFormatLite::MakeTag(number, WireFormatLite::WIRETYPE_LENGTH_DELIMITED)) {
      int size = 0;
      if (!stream.ReadVarintSizeAsInt(&size) || !stream.Skip(size)) refuse_bytes();
      taken.push_back(bytes.substr(stream.CurrentPosition() - size, size));
    } else {
      if (!WireFormatLite::SkipField(&stream, tag)) refuse_bytes();
      others += bytes.substr(start, stream.CurrentPosition() - start);
    }
  }
  if (rest != nullptr && !rest->MergeFromString(others)) refuse_bytes();
  return taken;
}

std::string newer_text(const MessageLite& message, int number) {
  const std::string bytes = message.SerializeAsString();
  const std::vector<std::string_view> fields = take_fields(bytes, number, nullptr);
  return std::string(fields.empty() ? "" : fields.back());
}

}  // namespace

void parse_model(std::string_view bytes, ParsedModel& parsed) {
  if (bytes.empty()) reject("the model is empty");
  if (bytes.starts_with("version https://git-lfs")) {
    reject("this is a pointer of Git LFS, and not the model. `git lfs pull` fetches that");
  }
  if (bytes.size() >= INT_MAX) {
    reject("an ONNX file holds less than 2 GiB; larger weights go in external files");
  }
  using schema::GraphProto, schema::ModelProto, schema::TensorProto;
  for (const auto graph : take_fields(bytes, ModelProto::kGraphFieldNumber, &parsed.proto)) {
    GraphProto* proto = parsed.proto.mutable_graph();
    for (const auto weight : take_fields(graph, GraphProto::kInitializerFieldNumber, proto)) {
      TensorProto* tensor = proto->add_initializer();
      for (const auto raw : take_fields(weight, TensorProto::kRawDataFieldNumber, tensor)) {
        parsed.raw_data[tensor] = raw;
      }
    }
  }
  if (!parsed.proto.has_graph()) reject("this is not an ONNX model: it has no graph");
}

std::string overload_of(const schema::NodeProto& node) { return newer_text(node, 8); }

std::string overload_of(const schema::FunctionProto& function) { return newer_text(function, 13); }

std::vector<schema::AttributeProto> default_attributes(const schema::FunctionProto& function) {
  const std::string bytes = function.SerializeAsString();
  std::vector<schema::AttributeProto> attributes;
  for (const std::string_view field : take_fields(bytes, 11, nullptr)) {
    if (!attributes.emplace_back().ParseFromString(std::string(field))) refuse_bytes();
  }
  return attributes;
}

}  // namespace kingpost::onnx
