// Where a model's weights lie until they are packed.
#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "base/sizes.h"
#include "kingpost/source.h"

namespace kingpost::onnx {

/// An open file, or its contents.
class StoredBytes : public std::enable_shared_from_this<StoredBytes> {
 public:
  explicit StoredBytes(const std::filesystem::path& file);
  explicit StoredBytes(std::string contents) : contents_(std::move(contents)) {}
  StoredBytes(const StoredBytes&) = delete;
  StoredBytes& operator=(const StoredBytes&) = delete;
  ~StoredBytes();

  int64_t size() const { return file_ < 0 ? std::ssize(contents_) : opened_.st_size; }
  /// All of them, for as long as the result lives. A file's pages are read only when touched.
  std::shared_ptr<const std::string_view> mapped() const;
  /// Throws if the file has been written to since it was opened.
  void read(int64_t offset, int64_t count, char* out) const;
  /// The tensor that starts there, which must lie within them.
  SourcePtr source(int64_t offset, const TensorType& type) const;

 private:
  std::string contents_;
  std::string path_;
  int file_ = -1;
  struct stat opened_ {};
};

}  // namespace kingpost::onnx
