#include "onnx/reading/tensors.h"

#include <charconv>

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "onnx/element_types.h"
#include "onnx/known.h"

namespace kingpost::onnx {
namespace {

namespace fs = std::filesystem;

void require_bytes(int64_t stored, const TensorType& type) {
  if (stored == byte_size(type)) return;
  reject("{} takes {} bytes, but {} are stored", to_string(type), byte_size(type), stored);
}

int64_t byte_count(const std::string& key, const std::string& text) {
  int64_t count = -1;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count < 0) {
    reject("its {} is not a number of bytes", key);
  }
  return count;
}

bool lies_in(const fs::path& file, const fs::path& folder) {
  const fs::path relative = file.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

/// Types that are narrower than 32 bits, and the bits of 16-bit floats, are kept in `int32_data`.
SourcePtr listed_elements(const schema::TensorProto& tensor, const TensorType& type) {
  const auto from = [&](const auto& field) {
    const int64_t size = element_size(type.dtype);
    require_bytes(field.size() * size, type);
    std::string bytes;
    bytes.reserve(byte_size(type));
    for (const auto& element : field) bytes.append(reinterpret_cast<const char*>(&element), size);
    return known_tensor(type, std::move(bytes));
  };
  if (type.dtype == DType::f32) return from(tensor.float_data());
  return type.dtype == DType::i64 ? from(tensor.int64_data()) : from(tensor.int32_data());
}

}  // namespace

SourcePtr TensorReader::read(const schema::TensorProto& tensor) {
  SourcePtr& source = sources_[&tensor];
  if (source) return source;
  try {
    const Dims shape(std::span(tensor.dims().data(), tensor.dims().size()));
    return source = elements_of(tensor, {element_type(tensor.data_type()), shape});
  } catch (const Error& error) {
    fail(error.kind(), "the tensor '{}': {}", tensor.name(), error.what());
  }
}

SourcePtr TensorReader::elements_of(const schema::TensorProto& tensor, const TensorType& type) {
  if (tensor.data_location() == schema::TensorProto::EXTERNAL) return external(tensor, type);
  if (const auto raw = parsed_.raw_data.find(&tensor); raw != parsed_.raw_data.end()) {
    require_bytes(std::ssize(raw->second), type);
    return stored_.source(raw->second.data() - start_, type);
  }
  if (!tensor.has_raw_data()) return listed_elements(tensor, type);
  require_bytes(std::ssize(tensor.raw_data()), type);
  return known_tensor(type, tensor.raw_data());
}

SourcePtr TensorReader::external(const schema::TensorProto& tensor, const TensorType& type) {
  std::string location;
  int64_t offset = 0;
  for (const auto& entry : tensor.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = byte_count(entry.key(), entry.value());
    if (entry.key() == "length") require_bytes(byte_count(entry.key(), entry.value()), type);
  }
  const StoredBytes& file = external_file(location);
  const int64_t end = checked_add(offset, byte_size(type));
  if (end > file.size()) {
    reject("{} is cut off: it has {} bytes, and needs {}", location, file.size(), end);
  }
  return file.source(offset, type);
}

const StoredBytes& TensorReader::external_file(const std::string& location) {
  std::shared_ptr<StoredBytes>& opened = external_files_[location];
  if (opened) return *opened;
  if (!file_) reject("it lies in the file {}, so load the model by its path", location);
  std::error_code error;
  const fs::path folder = fs::canonical(fs::absolute(*file_).parent_path(), error);
  const fs::path named = (folder / location).lexically_normal();
  const fs::path real = fs::weakly_canonical(named, error);
  // In Hugging Face's cache, the model and its data are both links into one other folder.
  if (!lies_in(named, folder) ||
      !(lies_in(real, folder) || lies_in(real, fs::canonical(*file_, error).parent_path()))) {
    reject("its data, {}, lies outside the model's folder", location);
  }
  opened = std::make_shared<StoredBytes>(real);
  return *opened;
}

}  // namespace kingpost::onnx
