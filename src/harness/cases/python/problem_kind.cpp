// KernelBench problem files as a suite. python/kingpost_worker/kernelbench/ is the other half.
#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "graph/access.h"
#include "harness/cases/python/python.h"
#include "harness/cases/python/python_kind.h"
#include "harness/cases/python/sizes.h"
#include "harness/failure.h"
#include "harness/files.h"
#include "harness/launch/commands.h"
#include "harness/launch/interpreter.h"
#include "suites/load.h"

namespace kingpost {
namespace {

/// KernelBench checks this many draws of the inputs.
constexpr int model_draws = 5;

constexpr const char* eager_name = "torch";
constexpr const char* inductor_name = "torch.compile";

/// Each request to this process names its file.
Command problems_command() {
  Command command = python_command(find_python_for_models(own_executable()), {"problems"});
  // On small pages, PyTorch spends more time faulting its f64 tensors in than filling them.
  command.environment["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1";
  return command;
}

/// A PyTorch model, which each worker builds for itself.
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
    if (implementation.role == Role::ours && !Access::backend(context)->uses_host_memory()) {
      throw Failure(Status::unsupported, "kingpost runs PyTorch models only with --backend cpu");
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

bool has_definition(const std::string& source, const std::string& head) {
  const auto starts_a_line = [&](const char* after) {
    return ("\n" + source).find("\n" + head + after) != std::string::npos;
  };
  return starts_a_line("(") || starts_a_line(":") || starts_a_line(" ");
}

/// A task file has a `forward` of its own, which may use a class of any name.
bool is_model_file(const std::filesystem::path& path) {
  std::error_code ignored;
  if (path.extension() != ".py" || !is_regular_file(path, ignored)) return false;
  const std::string source = read_user_file(path, "problem file");
  const bool has_model =
      has_definition(source, "class Model") || has_definition(source, "def get_init_inputs");
  return has_model && !has_definition(source, "def forward");
}

/// In the order of their numbers, so that 2_Name comes before 10_Name.
std::vector<std::filesystem::path> model_files_in(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files = python_files_under(folder);
  std::erase_if(files, [](const auto& file) { return !is_model_file(file); });
  std::ranges::stable_sort(files, {}, [](const std::filesystem::path& file) {
    return std::pair(file.parent_path(), std::strtoll(file.filename().c_str(), nullptr, 10));
  });
  return files;
}

std::string last_name_in(const std::filesystem::path& folder) {
  return (absolute(folder) / "").lexically_normal().parent_path().filename();
}

/// The path below `folder`, led by the folder's own name if that is one of KernelBench's levels.
std::string model_case_name(const std::filesystem::path& file,
                            const std::filesystem::path& folder) {
  const std::string name = file.lexically_relative(folder).replace_extension();
  const std::string top = last_name_in(folder);
  const std::string_view word = "level";
  const bool is_level = top.starts_with(word) && top.size() > word.size() &&
                        top.find_first_not_of("0123456789", word.size()) == std::string::npos;
  return is_level ? top + "/" + name : name;
}

/// One process reads all the files, because importing PyTorch takes longer than describing one.
class ProblemReader {
 public:
  explicit ProblemReader(const LoadOptions& options) : sizes_(options) {}

  const FileSizes& sizes() const { return sizes_; }

  std::vector<SizedCase> cases_of(const std::string& name, const std::string& path) {
    if (!sizes_.sets_any()) return {{name}};
    return sizes_.cases_of(name, path, process());
  }

  void describe(Case& model, TaskFile& file, Suite& suite) {
    try {
      sizes_.describe(process(), model, file, suite);
    } catch (const Failure& failure) {
      const Status status = failure.status();
      if (status != Status::unsupported) process_.reset();
      if (status == Status::unsupported) model.problem = CaseProblem{true, failure.what()};
      if (status == Status::compile_error) {
        model.problem = CaseProblem{false, fmt::format("{}: {}", file.path, failure.what())};
      }
      file.fault = failure.what();
    }
  }

 private:
  TaskProcess& process() {
    if (!process_) process_.emplace(problems_command(), task_limits());
    return *process_;
  }

  FileSizes sizes_;
  std::optional<TaskProcess> process_;
};

}  // namespace

bool is_model_suite(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(path, ignored)) return is_model_file(path);
  // A folder that happens to have a built-in name does not hide that suite or operator.
  if (std::ranges::count(builtin_suite_names(), path) > 0 ||
      std::ranges::count(builtin_operator_names(), path) > 0) {
    return false;
  }
  return std::ranges::any_of(python_files_under(path), is_model_file);
}

Suite load_model_suite(const std::string& path, const LoadOptions& options,
                       const std::vector<std::string>& filters) {
  const bool is_folder = std::filesystem::is_directory(path);
  const std::filesystem::path whole = std::filesystem::absolute(path);
  const std::filesystem::path folder = is_folder ? whole : whole.parent_path();
  Suite suite{.name = is_folder ? last_name_in(whole) : whole.stem().string(), .cases = {}};
  ProblemReader reader(options);
  const std::vector files = is_folder ? model_files_in(whole) : std::vector{whole};
  for (std::size_t done = 0; done < files.size(); ++done) {
    const std::filesystem::path& each = files[done];
    for (const SizedCase& sized : reader.cases_of(model_case_name(each, folder), each)) {
      Case model{.suite = suite.name, .name = sized.name};
      model.rule.draws = model_draws;
      model.labels["task_digest"] = content_digest(read_user_file(each, "problem file"));
      model.labels["format"] = "kernelbench";
      TaskFile file{.path = each, .numbers = sized.numbers};
      if (!select_cases({.name = "", .cases = {model}}, filters, "all").empty()) {
        if (options.progress) options.progress(done, files.size());
        reader.describe(model, file, suite);
      }
      if (!is_folder && model.problem && !model.problem->unsupported) {
        reject("{}", model.problem->message);
      }
      model.kind = std::make_shared<ProblemKind>(std::move(file));
      suite.cases.push_back(std::move(model));
    }
  }
  reader.sizes().require_all_used(path);
  return suite;
}

}  // namespace kingpost
