// KernelBench problem files as a suite. python/kingpost_worker/kernelbench/ is the other half.
#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "harness/failure.h"
#include "harness/foreign/files.h"
#include "harness/foreign/foreign.h"
#include "harness/foreign/task_process.h"
#include "suites/load.h"

namespace kingpost {
namespace {

/// KernelBench checks this many draws of the inputs.
constexpr int model_draws = 5;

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

/// One process describes them all, because importing PyTorch takes longer than describing one.
void describe_model(Case& model, TaskFile& file, std::optional<TaskProcess>& process,
                    const Limits& limits) {
  if (!process) process.emplace(file, limits);
  try {
    process->ask({{"type", "open"}, {"path", file.path}, {"seed", 0}, {"other_gains", false}});
    describe_task(process->ask({{"type", "describe"}}), model, file);
  } catch (const Failure& failure) {
    process.reset();
    if (failure.status() == Status::unsupported) model.problem = CaseProblem{true, failure.what()};
    if (failure.status() == Status::compile_error) {
      model.problem = CaseProblem{false, fmt::format("{}: {}", file.path, failure.what())};
    }
    file.fault = failure.what();
  }
}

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

Suite load_model_suite(const std::string& path, const std::vector<std::string>& filters,
                       const Limits& limits) {
  const bool is_folder = std::filesystem::is_directory(path);
  const std::filesystem::path whole = std::filesystem::absolute(path);
  const std::filesystem::path folder = is_folder ? whole : whole.parent_path();
  Suite suite{.name = is_folder ? last_name_in(whole) : whole.stem().string(), .cases = {}};
  std::optional<TaskProcess> process;
  for (const std::filesystem::path& each : is_folder ? model_files_in(whole) : std::vector{whole}) {
    Case model{.suite = suite.name, .name = model_case_name(each, folder)};
    model.rule.draws = model_draws;
    model.labels["task_digest"] = content_digest(read_user_file(each, "problem file"));
    model.labels["format"] = "kernelbench";
    TaskFile file{.path = each, .is_model = true};
    if (!select_cases({.name = "", .cases = {model}}, filters, "all").empty()) {
      describe_model(model, file, process, limits);
    }
    if (!is_folder && model.problem && !model.problem->unsupported) {
      reject("{}", model.problem->message);
    }
    model.task_file = file;
    suite.cases.push_back(std::move(model));
  }
  return suite;
}

}  // namespace kingpost
