// Reserving names in a folder against other processes of this machine.
#pragma once

#include <filesystem>
#include <string_view>

#include "harness/process/descriptor.h"

namespace kingpost {

/// The locks are on the folder itself, one byte of it for each name. So a name can be held before
/// its file exists and while that is replaced, and a process that is killed leaves nothing behind.
class NameLocks {
 public:
  NameLocks() = default;
  explicit NameLocks(const std::filesystem::path& folder);

  /// Holds `name` for the life of this object. False if another holds it. Where the file system has
  /// no locks, nobody does.
  bool take(std::string_view name);

 private:
  Descriptor folder_;
};

}  // namespace kingpost
