// The cases that have finished since a results file was last replaced, one line each, in a hidden
// file beside it.
#pragma once

#include <filesystem>

#include "harness/process/descriptor.h"
#include "history/run.h"

namespace kingpost {

class Journal {
 public:
  explicit Journal(const std::filesystem::path& results_file);

  /// Returns once the line is on the disk. Throws Error if it cannot be written.
  void append(const RunHeader& header, const CaseRecord& record);
  void remove();

  /// Adds the cases that belong to `run`, each in place of any of its name.
  void replay(Run& run) const;

 private:
  std::filesystem::path path_;
  Descriptor file_;
};

}  // namespace kingpost
