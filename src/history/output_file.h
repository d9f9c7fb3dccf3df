// Where a document goes: a file that is replaced whole, or a stream that is written once.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "harness/process/name_locks.h"
#include "kingpost/error.h"

namespace kingpost {

/// Makes the folders that lead to `file`. A new `.kingpost` keeps itself out of git.
std::error_code make_folder_for(const std::filesystem::path& file);

/// The absolute path that a write to `name` reaches, through links, even if nothing is there yet.
std::filesystem::path link_target(const std::filesystem::path& name);

/// False if a write failed, with the cause in errno.
bool write_fully(int descriptor, std::string_view text);

/// What an output may replace, besides an empty file.
struct OutputKind {
  std::string_view name{};  ///< "a results file".
  /// Empty for a file whose name kingpost chose in a folder of its own, which is always replaced.
  std::function<bool(const std::filesystem::path&)> matches{};
};

class OutputInUse : public Error {
 public:
  explicit OutputInUse(const std::string& name);
};

class OutputFile {
 public:
  /// "-" is standard output. A file is reserved for the life of this object. Throws Error, having
  /// changed nothing, if `name` cannot be written, is of another kind, or is reserved already.
  OutputFile(std::string name, const OutputKind& kind);

  const std::string& name() const { return name_; }
  /// A pipe or a device, which cannot be rewritten or read back.
  bool is_stream() const { return stream_.get() >= 0; }
  bool is_standard_output() const { return is_standard_output_; }

  /// A file is replaced in one step, so a reader or a crash finds the old text or the new. Throws
  /// Error if someone else has written it since this object last saw it.
  void write(std::string_view text);

 private:
  void reserve(const OutputKind& kind);
  bool is_unchanged() const;

  std::string name_;
  std::filesystem::path target_;  ///< With links followed, so that they survive.
  NameLocks lock_;
  std::uintmax_t known_size_ = 0;
  std::size_t known_hash_ = 0;
  Descriptor stream_;
  bool is_standard_output_ = false;
};

}  // namespace kingpost
