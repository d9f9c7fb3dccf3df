#include "suites/load.h"

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "ops/definition.h"
#include "suites/document.h"
#include "suites/embedded.h"
#include "suites/llama_case.h"
#include "suites/other_formats.h"
#include "suites/readers.h"
#include "suites/sweep.h"
#include "suites/text.h"

namespace kingpost {
namespace {

namespace fs = std::filesystem;

/// The built-in suites are the files at the top of suites/.
std::map<std::string, std::string_view> builtin_suite_texts() {
  std::map<std::string, std::string_view> texts;
  for (const EmbeddedFile& file : embedded_suite_files()) {
    const fs::path path(file.name);
    if (!path.has_parent_path()) texts[path.stem().string()] = file.content;
  }
  return texts;
}

bool is_any_suite(const Field& root) {
  return is_native_suite(root) || is_bench_json(root) || is_kernelindex_records(root) ||
         is_nkibench_summary(root) || is_amd_problem_list(root);
}

void refuse_settings(const LoadOptions& options) {
  if (options.settings.empty()) return;
  reject("--set sizes an operator or a suite in kingpost's own format, and this is neither");
}

void read_document(const Field& root, const LoadOptions& options, SuiteBuilder& builder) {
  if (is_native_suite(root)) return read_native_suite(root, options.settings, builder);
  refuse_settings(options);
  if (is_bench_json(root)) return read_bench_json(root, options.op, builder);
  if (is_kernelindex_records(root)) return read_kernelindex_records(root, options, builder);
  if (is_nkibench_summary(root)) return read_nkibench_summary(root, builder);
  read_amd_problem_list(root, builder);
}

/// A page may show one document twice, and records may follow each other. Any other pair of
/// documents leaves it unclear which is meant.
void read_documents(const FoundDocuments& found, const LoadOptions& options,
                    SuiteBuilder& builder) {
  const Document& first = found.documents.front();
  for (const Document& document : found.documents) {
    if (&document != &first) {
      if (document.root.same_as(first.root)) continue;
      if (!is_kernelindex_records(first.root) || !is_kernelindex_records(document.root)) {
        reject("line {}: a second suite begins here, after the one on line {}; keep one in a file",
               document.line, first.line);
      }
    }
    read_document(document.root, options, builder);
  }
  if (!found.passed_over.empty()) builder.warn(found.passed_over.describe());
}

void read_operator(const std::string& name, const GraphTemplate& graph, const LoadOptions& options,
                   SuiteBuilder& builder) {
  builder.set_name(name);
  Sweep sweep{name, graph};
  for (const Setting& setting : parse_settings(options.settings)) apply_setting(setting, sweep);
  add_sweep(sweep, builder);
}

[[noreturn]] void refuse_unknown_suite(const std::string& name) {
  if (name.find_first_of("/.") != std::string::npos) reject("no such file");
  std::vector<std::string> alike = builtin_operator_names();
  std::erase_if(alike, [&](const std::string& known) {
    constexpr std::size_t shared = 3;
    return known.substr(0, shared) != name.substr(0, shared) && known.find(name) == known.npos;
  });
  reject(
      "no such file, suite or operator. The suites are {}. `kingpost list --help` names the "
      "operators{}{}",
      join(builtin_suite_names()), alike.empty() ? "" : ", such as ", join(alike));
}

void read_source(const std::string& source, const LoadOptions& options, SuiteBuilder& builder) {
  const auto suites = builtin_suite_texts();
  const GraphLibrary& graphs = builtin_graphs();
  std::error_code ignored;
  const fs::file_type type = fs::status(source, ignored).type();
  if (type == fs::file_type::regular && (suites.contains(source) || graphs.contains(source))) {
    builder.warn(fmt::format("this name is built in; for the file, write ./{}", source));
  }
  // `conv` is both, and then --set asks for the operator.
  const bool is_sized = graphs.contains(source) && !options.settings.empty();
  if (suites.contains(source) && !is_sized) {
    return read_suite_text(suites.at(source), options, builder);
  }
  if (graphs.contains(source)) return read_operator(source, graphs.at(source), options, builder);
  if (type == fs::file_type::not_found) refuse_unknown_suite(source);
  if (type == fs::file_type::directory) reject("this is a folder; name the suite's file in it");
  read_suite_text(read_bytes(source), options, builder);
}

template <class Map>
std::vector<std::string> keys_of(const Map& map) {
  std::vector<std::string> keys;
  keys.reserve(map.size());
  for (const auto& entry : map) keys.push_back(entry.first);
  return keys;
}

bool is_selected(const Case& candidate, const std::vector<std::string>& filters,
                 const std::string& preset) {
  // A filter with a backslash is always a glob, so that an escaped name selects only that case.
  const bool named = std::ranges::count(filters, candidate.name) > 0 &&
                     candidate.name.find('\\') == std::string::npos;
  const bool matched = std::ranges::any_of(filters, [&](const std::string& glob) {
    return fnmatch(glob.c_str(), candidate.name.c_str(), 0) == 0;
  });
  if (!filters.empty() && !named && !matched) return false;
  if (preset.empty()) return candidate.by_default || named;
  return preset == "all" || std::ranges::count(candidate.presets, preset) > 0;
}

}  // namespace

void read_suite_text(std::string_view bytes, const LoadOptions& options, SuiteBuilder& builder) {
  const std::string text = decode_text(bytes);
  if (trim(text).empty()) reject("the file is empty");
  const auto is_suite = [](const Table& table) {
    return is_amd_table(table) || is_iron_table(table);
  };
  if (const std::optional<Table> table = find_table(text, is_suite)) {
    refuse_settings(options);
    return is_amd_table(*table) ? read_amd_table(*table, builder)
                                : read_iron_table(*table, builder);
  }
  FoundDocuments found;
  try {
    found = find_documents(text, is_any_suite);
  } catch (const Error&) {
    // The comments on a page of test names may quote any broken code.
    if (may_be_json(text) && !has_iron_names(text)) throw;
  }
  if (!found.documents.empty()) return read_documents(found, options, builder);
  if (!has_iron_names(text)) refuse_format(text);
  refuse_settings(options);
  read_iron_names(text, builder);
}

Suite load_suite(const std::string& name_or_path, const LoadOptions& options) {
  check_llama_options(options.llama);
  try {
    SuiteBuilder builder(name_or_path, options.llama);
    read_source(name_or_path, options, builder);
    return builder.finish();
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", name_or_path, error.what());
  }
}

std::vector<std::string> builtin_suite_names() { return keys_of(builtin_suite_texts()); }
std::vector<std::string> builtin_operator_names() { return keys_of(builtin_graphs()); }

std::vector<std::pair<std::string, std::vector<std::string>>> builtin_operator_families() {
  std::vector<std::pair<std::string, std::vector<std::string>>> families;
  std::vector<std::string> others = builtin_operator_names();
  for (const Operator& op : all_operators()) {
    if (std::erase(others, op.name) == 0) continue;
    if (families.empty() || families.back().first != op.family) {
      families.push_back({std::string(op.family), {}});
    }
    families.back().second.emplace_back(op.name);
  }
  families.emplace_back("Fused forms", others);
  return families;
}

std::vector<Case> select_cases(const Suite& suite, const std::vector<std::string>& filters,
                               const std::string& preset) {
  std::vector<Case> selected;
  for (const bool primary : {true, false}) {
    for (const Case& each : suite.cases) {
      if (each.primary == primary && is_selected(each, filters, preset)) selected.push_back(each);
    }
  }
  return selected;
}

}  // namespace kingpost
