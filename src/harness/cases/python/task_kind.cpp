// A task file: an operator that only the user's Python defines.
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "harness/cases/python/python.h"
#include "harness/cases/python/python_kind.h"
#include "harness/cases/python/sizes.h"
#include "harness/failure.h"
#include "harness/files.h"
#include "harness/launch/interpreter.h"

namespace kingpost {
namespace {

Command task_command(const std::string& path) {
  return python_command(find_python_for(own_executable(), path), {"task"});
}

class TaskKind final : public PythonKind {
 public:
  explicit TaskKind(TaskFile file)
      : PythonKind({.name = "task file", .needs_user_kernel = true}, std::move(file)) {}

  Case with_other_gains(Case test_case) const override {
    test_case.kind = std::make_shared<TaskKind>(file_with_other_gains());
    return CaseKind::with_other_gains(std::move(test_case));
  }

  void require_able(const Implementation& implementation,
                    const Context& /*context*/) const override {
    if (!implementation.is_user_code()) {
      throw Failure(Status::unsupported, "only the task file defines this operator");
    }
  }

  std::optional<int64_t> working_bytes(const Case& /*test_case*/,
                                       const Implementation& /*implementation*/,
                                       const Context& /*context*/, Math /*math*/) const override {
    return std::nullopt;
  }

 private:
  TaskReference reference(const Limits& limits) const override {
    return {file(), task_command(file().path), limits};
  }

  std::string explanation() const override {
    return "Only the task's file defines this operator, so kingpost has no run list for it.";
  }
};

}  // namespace

Suite load_task_suite(const std::string& path, const LoadOptions& options) {
  const std::string name = std::filesystem::path(path).stem();
  const std::string digest = content_digest(read_source_file(path, "task file"));
  Suite suite{.name = name, .cases = {}};
  FileSizes sizes(options);
  std::vector<SizedCase> cases{{name}};
  if (sizes.sets_any()) {
    TaskProcess process(task_command(path), task_limits());
    cases = sizes.cases_of(name, path, process);
    sizes.require_all_used(path);
  }
  for (const SizedCase& sized : cases) {
    Case task{.suite = name, .name = sized.name, .labels = {{"task_digest", digest}}};
    TaskFile file{.path = path, .numbers = sized.numbers};
    try {
      TaskProcess process(task_command(path), task_limits());
      sizes.describe(process, task, file, suite);
    } catch (const Failure& failure) {
      if (failure.status() == Status::compile_error) reject("{}: {}", path, failure.what());
      if (failure.status() == Status::unsupported) task.problem = CaseProblem{true, failure.what()};
      file.fault = failure.what();
    }
    task.kind = std::make_shared<TaskKind>(std::move(file));
    suite.cases.push_back(std::move(task));
  }
  return suite;
}

}  // namespace kingpost
