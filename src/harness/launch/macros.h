// Swept names that a C, C++ or CUDA kernel takes as macros.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "harness/launch/commands.h"
#include "runtime/task.h"

namespace kingpost {

/// A name that the kernel has in quotes is a parameter, and any other is a macro.
class KernelMacros {
 public:
  KernelMacros(std::filesystem::path source, LaunchOptions options)
      : source_(std::move(source)), options_(std::move(options)) {}

  /// Those of the values that are for macros.
  KnobValues among(const KnobValues& values);
  WorkerCommand compile(const KnobValues& macros) const;

  /// Throws Error if the kernel reads one of the names in neither way.
  void require_read(const std::map<std::string, std::vector<int64_t>>& sweeps);

 private:
  LaunchOptions options_with(const KnobValues& macros) const;

  std::filesystem::path source_;
  LaunchOptions options_;
  std::map<std::string, bool> is_macro_;
};

}  // namespace kingpost
