// SOL-ExecBench keeps definition.json beside workload.jsonl. FlashInfer-Bench has two trees,
// definitions/ and workloads/, in which each workload names its definition.
#include "suites/definition_files.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "suites/document.h"
#include "suites/suite_builder.h"
#include "suites/values.h"

namespace kingpost {
namespace {

namespace fs = std::filesystem;

constexpr int deepest_folder = 3;
constexpr std::size_t most_entries = 100'000;

bool is_definition(const Field& root) {
  return root.has("axes") && root.has("inputs") && root.has("outputs") && root.has("name");
}

bool is_workload(const Field& root) {
  const Field own = root.has("workload") ? root.at("workload") : root;
  return own.has("axes") && own.has("inputs") && !own.has("outputs");
}

std::vector<Field> documents_in(const fs::path& file, bool (*is_wanted)(const Field&)) {
  std::vector<Field> roots;
  try {
    for (const Document& each :
         find_documents(decode_text(read_bytes(file)), is_wanted).documents) {
      roots.push_back(each.root);
    }
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", file.string(), error.what());
  }
  return roots;
}

/// By their words alone, so that another broken file in the folder stops nothing.
bool mentions_axes(const fs::path& file) {
  try {
    return fs::is_regular_file(file) &&
           decode_text(read_bytes(file)).find("\"axes\"") != std::string::npos;
  } catch (const Error&) {
    return false;
  }
}

/// In the order of their paths.
std::set<fs::path> json_files_under(const fs::path& folder, int depth = deepest_folder) {
  std::set<fs::path> files;
  std::error_code error;
  fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied,
                                         error);
  for (std::size_t seen = 0; !error && entry != end(entry); entry.increment(error)) {
    if (++seen > most_entries) reject("{} has over {} files", folder.string(), most_entries);
    const fs::path& path = entry->path();
    const bool is_hidden = path.filename().string().starts_with('.');
    if (is_hidden || entry.depth() >= depth) entry.disable_recursion_pending();
    if (!is_hidden && (path.extension() == ".json" || path.extension() == ".jsonl")) {
      files.insert(path);
    }
  }
  return files;
}

/// The files that may go with one: those of the tree of that name whose own names begin alike, or
/// else its neighbours.
std::vector<fs::path> companions(const fs::path& file, const char* tree, const std::string& name) {
  std::vector<fs::path> files;
  fs::path folder = file.parent_path();
  for (int up = 0; up < deepest_folder && files.empty(); ++up, folder = folder.parent_path()) {
    for (const fs::path& each : json_files_under(folder / tree)) {
      if (!name.empty() && each.filename().string().starts_with(name)) files.push_back(each);
    }
  }
  if (files.empty()) {
    std::ranges::copy(json_files_under(file.parent_path(), 0), back_inserter(files));
  }
  std::erase_if(files, std::not_fn(mentions_axes));
  return files;
}

std::string definition_named_by(const Field& workload) {
  return workload.text_or("definition", "");
}

void read_axes(const Field& definition, const Field& workload, DefinedWorkload& target) {
  for (const Field& axis : definition.at("axes").members()) {
    if (axis.at("type").text() != "var") continue;
    const int64_t size = workload.at("axes").at(axis.key()).integer(0, INT32_MAX);
    target.name += fmt::format("{}{}={}", target.numbers.empty() ? "/" : ",", axis.key(), size);
    target.numbers[axis.key()] = size;
  }
}

/// A relative path is from the top of the data set, which is above the workload's file.
fs::path located(const Field& path, const fs::path& workloads) {
  for (fs::path folder = workloads; folder != folder.parent_path();) {
    folder = folder.parent_path();
    fs::path file = (folder / path.text()).lexically_normal();
    if (std::error_code ignored; fs::is_regular_file(file, ignored)) return file;
  }
  path.unsupported(fmt::format("the data is in {}, which is in no folder above the workload's file",
                               excerpt(path.text(), 200)));
}

void read_inputs(const Field& definition, const Field& workload, const fs::path& file,
                 DefinedWorkload& target) {
  Json made = Json::object();
  for (const Field& input : definition.at("inputs").members()) {
    const Field source = workload.at("inputs").at(input.key());
    const std::string& type = source.at("type").text();
    if (type == "scalar") {
      target.numbers[input.key()] = source.at("value").attribute();
    } else if (type == "safetensors") {
      made[input.key()] = {located(source.at("path"), file).string(),
                           source.at("tensor_key").text()};
    } else if (type == "custom") {
      made[input.key()] = type;
    } else if (type != "random") {
      source.at("type").unsupported("kingpost cannot make an input of the type " + excerpt(type));
    } else if (target.format == "sol-execbench") {
      made[input.key()] = "by_name";
    }
  }
  target.inputs = made.dump();
}

class Collector {
 public:
  void add(const fs::path& path, const Field& definition, const fs::path& file, const Field& root) {
    if (found.size() == max_suite_cases) {
      reject("the suite is over the limit of {} cases", max_suite_cases);
    }
    const Field workload = root.has("workload") ? root.at("workload").as_root() : root;
    DefinedWorkload own{definition.at("name").text(), path,
                        root.has("workload") ? "flashinfer" : "sol-execbench"};
    try {
      read_axes(definition, workload, own);
      read_inputs(definition, workload, file, own);
      if (const std::optional<Field> stated = workload.find("tolerance")) {
        if (stated->has("max_rtol")) own.tolerance.rtol = stated->at("max_rtol").number(0, 1e30);
        if (stated->has("max_atol")) own.tolerance.atol = stated->at("max_atol").number(0, 1e30);
      }
      if (trim(definition.text_or("reference", "")).empty()) {
        fail(ErrorKind::unsupported,
             "its definition has no reference, which says what it computes");
      }
    } catch (const Error& error) {
      const bool is_lacking = error.kind() == ErrorKind::unsupported;
      own.problem = {is_lacking, is_lacking ? error.what()
                                            : fmt::format("{}: case {}: {}", file.string(),
                                                          own.name, error.what())};
    }
    // Several solutions may each come with a copy of one problem.
    const Json identity{definition.json(), workload.json()};
    if (!seen_.insert(identity.dump()).second) return;
    if (const int count = ++counts_[own.name]; count > 1) own.name += fmt::format(" ({})", count);
    found.push_back(std::move(own));
  }

  /// Returns whether it has any workloads.
  bool add_all_of(const fs::path& path, const Field& definition) {
    const std::string& name = definition.at("name").text();
    bool has_any = false;
    for (const fs::path& file : companions(path, "workloads", name)) {
      for (const Field& workload : documents_in(file, is_workload)) {
        if (workload.text_or("definition", name) != name) continue;
        add(path, definition, file, workload);
        has_any = true;
      }
    }
    return has_any;
  }

  void add_with_definition(const fs::path& file, const Field& workload) {
    const std::string name = definition_named_by(workload);
    if (!definitions_.contains(name)) definitions_.emplace(name, definition_for(file, name));
    const auto& [path, definition] = definitions_.at(name);
    add(path, definition, file, workload);
  }

  std::vector<DefinedWorkload> found;

 private:
  static std::pair<fs::path, Field> definition_for(const fs::path& file, const std::string& name) {
    for (const fs::path& path : companions(file, "definitions", name)) {
      for (const Field& definition : documents_in(path, is_definition)) {
        if (name.empty() || definition.at("name").text() == name) return {path, definition};
      }
    }
    reject(
        "{}: these are workloads, and their definition is neither beside them nor in definitions/",
        file.string());
  }

  std::set<std::string> seen_;
  std::map<std::string, int> counts_;
  std::map<std::string, std::pair<fs::path, Field>> definitions_;
};

}  // namespace

bool has_definitions(const fs::path& path) {
  const auto holds = [](const fs::path& file, bool (*is_wanted)(const Field&)) {
    try {
      return mentions_axes(file) && !documents_in(file, is_wanted).empty();
    } catch (const Error&) {
      return false;  // Reading it as any other suite names the fault.
    }
  };
  if (std::error_code ignored; !fs::is_directory(path, ignored)) {
    return holds(path, is_definition) || holds(path, is_workload);
  }
  return std::ranges::any_of(json_files_under(path),
                             [&](const fs::path& file) { return holds(file, is_definition); });
}

std::vector<DefinedWorkload> read_defined_workloads(const fs::path& path) {
  const fs::path whole = fs::absolute(path).lexically_normal();
  const bool is_folder = fs::is_directory(whole);
  Collector collector;
  for (const fs::path& file : is_folder ? json_files_under(whole) : std::set{whole}) {
    if (!mentions_axes(file)) continue;
    for (const Field& definition : documents_in(file, is_definition)) {
      if (collector.add_all_of(file, definition)) continue;
      const std::string why = "its workloads are neither beside it nor in workloads/";
      if (!is_folder) reject("{}: this is a definition, and {}", path.string(), why);
      collector.found.push_back({.name = definition.at("name").text(), .problem = {{true, why}}});
    }
  }
  if (!collector.found.empty()) return std::move(collector.found);
  for (const Field& workload : documents_in(whole, is_workload)) {
    collector.add_with_definition(whole, workload);
  }
  return std::move(collector.found);
}

}  // namespace kingpost
