// python/kingpost_worker/kernelbench/ is the other half.
#include "harness/cases/python/problem_kind.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "graph/access.h"
#include "harness/cases/python/python_kind.h"
#include "harness/failure.h"
#include "harness/files.h"
#include "harness/launch/commands.h"
#include "harness/launch/interpreter.h"
#include "suites/load.h"

namespace kingpost {
namespace {

constexpr const char* eager_name = "torch";
constexpr const char* inductor_name = "torch.compile";

/// Each request to this process names its file.
Command problems_command() {
  Command command = python_command(find_python_for_models(own_executable()), {"problems"});
  // On small pages, PyTorch spends more time faulting its f64 tensors in than filling them.
  command.environment["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1";
  // Its threads would spin through all the NumPy between two calls of the model.
  command.environment["OMP_WAIT_POLICY"] = "passive";
  return command;
}

class ProblemKind final : public PythonKind {
 public:
  // A solution's extensions and operators keep their names for as long as its process lasts, and
  // the next one in its folder may use the same.
  explicit ProblemKind(TaskFile file)
      : PythonKind(
            {.name = "PyTorch model", .restarts_user_kernels = true, .tunes_user_kernels = false},
            std::move(file)) {}

  Case with_other_gains(Case test_case) const override {
    test_case.kind = std::make_shared<ProblemKind>(file_with_other_gains());
    test_case.parameters["other_gains"] = true;
    return CaseKind::with_other_gains(std::move(test_case));
  }

  /// kingpost's back end for torch.compile and, if there is anything to time, its two rivals.
  std::vector<Implementation> start_own_implementations(const Settings& settings,
                                                        int memory) const override {
    std::vector<Implementation> started;
    const auto add = [&](const std::string& name, Role role) {
      WorkerClient worker(model_command(name, launch_options(settings)), settings.executable,
                          memory);
      started.push_back({name, role, {}, {}, {}, std::move(worker), true});
    };
    if (!settings.without_ours) add("kingpost", Role::ours);
    if (settings.timed || std::ranges::count(settings.against, eager_name) > 0) {
      add(eager_name, Role::peer);
      add(inductor_name, Role::peer);
    }
    for (Implementation& implementation : started) implementation.start(settings);
    return started;
  }

  void require_able(const Implementation& implementation, const Context& context) const override {
    if (implementation.role == Role::ours && context.backend() == "webgpu") {
      throw Failure(Status::unsupported, "kingpost runs PyTorch models only on cpu and cuda");
    }
    if (!implementation.belongs_to_kind && !implementation.is_user_code()) {
      throw Failure(Status::unsupported, "it cannot run a PyTorch model");
    }
  }

  // All but eager PyTorch keep a packed copy of the weights.
  std::optional<int64_t> working_bytes(const Case& /*test_case*/,
                                       const Implementation& implementation,
                                       const Context& /*context*/, Math /*math*/) const override {
    return checked_mul(implementation.name == eager_name ? 1 : 2, file().weight_bytes);
  }

  std::optional<std::string> model_file() const override { return file().path; }

 private:
  TaskReference reference(const Limits& limits) const override {
    return {file(), problems_command(), limits, true};
  }

  std::string explanation() const override {
    return "kingpost.explain(model, *inputs), in Python, shows how a model runs.";
  }
};

}  // namespace

std::vector<SizedCase> ProblemReader::cases_of(const std::string& name, const std::string& path) {
  if (!sizes_.sets_any()) return {{name}};
  return sizes_.cases_of(name, path, process());
}

void ProblemReader::complete(Case& model, TaskFile file, const std::vector<std::string>& filters,
                             Suite& suite) {
  try {
    if (!select_cases({.name = "", .cases = {model}}, filters, "all").empty()) {
      sizes_.describe(process(), model, file, suite);
    }
  } catch (const Failure& failure) {
    const Status status = failure.status();
    if (status != Status::unsupported) process_.reset();
    if (status == Status::unsupported) model.problem = CaseProblem{true, failure.what()};
    if (status == Status::compile_error) {
      model.problem = CaseProblem{false, fmt::format("{}: {}", file.path, failure.what())};
    }
    file.fault = failure.what();
  }
  model.kind = std::make_shared<ProblemKind>(std::move(file));
}

TaskProcess& ProblemReader::process() {
  if (!process_) process_.emplace(problems_command(), task_limits());
  return *process_;
}

bool is_built_in(const std::string& name) {
  return std::ranges::count(builtin_suite_names(), name) > 0 ||
         std::ranges::count(builtin_operator_names(), name) > 0;
}

std::string last_name_in(const std::filesystem::path& folder) {
  return (absolute(folder) / "").lexically_normal().parent_path().filename();
}

}  // namespace kingpost
