// `--set` and `--fit`, which change the numbers at the top of a task or problem file.
// python/kingpost_worker/tasks/sizes.py is the other half.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "harness/cases/python/task_process.h"
#include "suites/load.h"
#include "suites/sweep.h"

namespace kingpost {

struct SizedCase {
  std::string name;
  Attributes numbers{};
};

class FileSizes {
 public:
  explicit FileSizes(const LoadOptions& options);

  bool sets_any() const { return !settings_.empty(); }

  /// One for each combination of the values for those names that the file has.
  std::vector<SizedCase> cases_of(const std::string& name, const std::string& path,
                                  TaskProcess& process);
  /// Throws Error for a name that no file has had.
  void require_all_used(const std::string& argument) const;

  /// Shrinks the file's numbers if that was asked for, and describes the case that they give.
  /// Throws Failure if the file's code does.
  void describe(TaskProcess& process, Case& test_case, TaskFile& file, Suite& suite) const;

 private:
  std::vector<Setting> settings_;
  std::optional<double> fit_gflop_;
  std::set<std::string> seen_names_;
};

}  // namespace kingpost
