// A PyTorch model, which each worker builds for itself from its file.
#pragma once

#include "harness/cases/python/sizes.h"

namespace kingpost {

/// One process reads all the files, because importing PyTorch takes longer than describing one.
class ProblemReader {
 public:
  explicit ProblemReader(const LoadOptions& options) : sizes_(options) {}

  const FileSizes& sizes() const { return sizes_; }
  std::vector<SizedCase> cases_of(const std::string& name, const std::string& path);

  /// Gives the case its kind. Only if the filters select it is the file run, to learn its shapes.
  void complete(Case& model, TaskFile file, const std::vector<std::string>& filters, Suite& suite);

 private:
  TaskProcess& process();

  FileSizes sizes_;
  std::optional<TaskProcess> process_;
};

/// A folder that happens to have a built-in name does not hide that suite or operator.
bool is_built_in(const std::string& name);
std::string last_name_in(const std::filesystem::path& folder);

}  // namespace kingpost
