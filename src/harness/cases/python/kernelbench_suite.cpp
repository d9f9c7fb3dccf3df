// KernelBench problem files as a suite.
#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "harness/cases/python/problem_kind.h"
#include "harness/cases/python/python.h"
#include "harness/files.h"
#include "harness/launch/interpreter.h"
#include "text/strings.h"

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

Case problem_case(const std::filesystem::path& file, const SizedCase& sized, ProblemReader& reader,
                  const std::vector<std::string>& filters, Suite& suite) {
  Case model{.suite = suite.name, .name = sized.name};
  model.rule.draws = model_draws;
  model.labels["task_digest"] = content_digest(read_user_file(file, "problem file"));
  model.labels["format"] = "kernelbench";
  reader.complete(model, {.path = file, .numbers = sized.numbers}, filters, suite);
  return model;
}

}  // namespace

bool is_model_suite(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(path, ignored)) return is_model_file(path);
  return !is_built_in(path) && std::ranges::any_of(python_files_under(path), is_model_file);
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
    if (options.progress) options.progress(done, files.size());
    for (const SizedCase& sized : reader.cases_of(model_case_name(each, folder), each)) {
      Case model = problem_case(each, sized, reader, filters, suite);
      if (!is_folder && model.problem && !model.problem->unsupported) {
        reject("{}", model.problem->message);
      }
      suite.cases.push_back(std::move(model));
    }
  }
  reader.sizes().require_all_used(path);
  return suite;
}

std::function<Case(const std::string&)> problem_finder(const LoadOptions& options) {
  if (!std::filesystem::is_directory(options.problems)) {
    reject("--problems {}: no such folder", options.problems);
  }
  return [reader = std::make_shared<ProblemReader>(options),
          folder = std::filesystem::absolute(options.problems)](const std::string& name) {
    // The folder may be the repository, its levels' parent, or the level itself.
    for (const auto& top : {folder, folder / "KernelBench", (folder / "..").lexically_normal()}) {
      const std::filesystem::path file = top / (name + ".py");
      if (!name.starts_with("level") || !is_model_file(file)) continue;
      Suite unused;
      Case model = problem_case(file, {name}, *reader, {}, unused);
      if (!model.problem) return model;
      fail(model.problem->unsupported ? ErrorKind::unsupported : ErrorKind::invalid_argument, "{}",
           model.problem->message);
    }
    fail(ErrorKind::unsupported, "{} has no problem {}", folder.string(), excerpt(name));
  };
}

}  // namespace kingpost
