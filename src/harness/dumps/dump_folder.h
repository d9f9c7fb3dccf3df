// The `--dump` folder: CASE/IMPLEMENTATION/, with the tensors of one failure in each.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "harness/process/name_locks.h"
#include "suites/case.h"

namespace kingpost {

/// A hidden note in each folder says whose it is, and which files were saved there. A failure
/// replaces only what a run that is over saved for the same case and implementation. Where
/// its name is taken by anything else, it gets a longer one.
class DumpFolder {
 public:
  /// `root` may be empty. Nothing is made before `save`.
  explicit DumpFolder(std::filesystem::path root) : root_(std::move(root)) {}

  bool is_wanted() const { return !root_.empty(); }

  /// Has `write` put its .npy files in a folder that has none, and returns that folder.
  std::filesystem::path save(const Case& test_case, const std::string& implementation,
                             const std::function<void(const std::filesystem::path&)>& write);

 private:
  const std::filesystem::path& folder_of(const Case& test_case);

  std::filesystem::path root_;
  std::filesystem::file_time_type started_ = std::filesystem::file_time_type::clock::now();
  std::optional<NameLocks> locks_;
  /// The cases' folders that this run holds, by owner.
  std::map<std::string, std::filesystem::path> held_;
};

}  // namespace kingpost
