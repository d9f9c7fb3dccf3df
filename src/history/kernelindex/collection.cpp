#include "history/kernelindex/collection.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "history/kernelindex/digest.h"
#include "history/kernelindex/form.h"
#include "history/kernelindex/source_text.h"
#include "history/kernelindex/structure.h"
#include "suites/text.h"

namespace kingpost::kernelindex {
namespace {

/// Of a whole collection. Each takes far more memory than the few bytes that can cause it.
constexpr std::size_t max_record_faults = 10'000;

/// The fields in which one document names another, and the other's kind.
constexpr std::array<std::pair<std::string_view, std::string_view>, 6> links{
    {{"/spec/protocolDigest", "BenchmarkProtocol"},
     {"/spec/environmentDigest", "ExecutionEnvironment"},
     {"/spec/workloadDigest", "WorkloadCase"},
     {"/spec/implementationDigest", "ImplementationRevision"},
     {"/spec/operationSpecDigest", "OperationSpec"},
     {"/spec/operation/specDigest", "OperationSpec"}}};

/// A run may be of one workload, or of a suite of them.
std::string_view linked_kind(const Entry& entry) {
  return entry.kind == "WorkloadSuite" ? "WorkloadCase" : std::string_view(entry.kind);
}

bool is_submission(const Field& value) {
  return std::ranges::any_of(
      std::array{"projects", "operations", "workloads", "implementations", "runs"},
      [&value](const char* key) { return value.has(key); });
}

bool holds_documents(const Field& value) {
  if (value.is_array()) return std::ranges::any_of(value.items(), holds_documents);
  if (value.has("results")) return false;  // A results file has `workloads` too.
  return value.has("apiVersion") || value.has("spec") || value.has("run") ||
         value.has("manifest") || is_submission(value);
}

void anything(const Json& /*value*/, const std::string& /*path*/,
              std::vector<std::string>& /*faults*/) {}

void check_wrapper(const Form& form, const Json& value, const std::string& place,
                   std::vector<std::string>& faults) {
  std::vector<std::string> found;
  form(value, "", found);
  for (const std::string& fault : found) faults.push_back(fmt::format("{}: {}", place, fault));
}

std::set<std::string> record_files_in(const std::string& folder) {
  std::set<std::string> files;
  for (const auto& item : std::filesystem::recursive_directory_iterator(folder)) {
    const std::string ending = item.path().extension();
    if (item.is_regular_file() &&
        (ending == ".json" || ending == ".jsonl" || ending == ".yaml" || ending == ".yml")) {
      files.insert(item.path());
    }
  }
  if (files.empty()) reject("{}: this folder has no .json, .jsonl or .yaml file", folder);
  return files;
}

/// Finds the document that a digest should be compared with.
class Resolver {
 public:
  explicit Resolver(const std::vector<Entry>& entries) : entries_(entries) {
    std::set<std::pair<int, std::string>> named;
    for (std::size_t i = 0; i < entries.size(); ++i) {
      by_digest_.emplace(entries[i].digest, i);
      for (const auto& link : links) {
        named.emplace(entries[i].scope, text_at(*entries[i].document, link.first));
      }
    }
    for (std::size_t i = 0; i < entries.size(); ++i) {
      const Entry& entry = entries[i];
      if (entry.claim.empty() && !named.contains({entry.scope, entry.digest})) {
        strays_.try_emplace({entry.scope, linked_kind(entry)}, i);
      }
    }
  }

  std::optional<std::size_t> target(const Entry& source, std::string_view kind,
                                    const std::string& stated) const {
    for (const std::size_t companion : source.companions) {
      if (entries_[companion].kind == kind) return companion;
    }
    std::optional<std::size_t> elsewhere;
    for (auto [match, end] = by_digest_.equal_range(stated); match != end; ++match) {
      const Entry& entry = entries_[match->second];
      if (linked_kind(entry) != kind) continue;
      if (entry.scope == source.scope) return match->second;
      elsewhere = match->second;
    }
    // A document that nothing names, beside a digest that names nothing, has been altered.
    const auto stray = strays_.find({source.scope, kind});
    return stray != strays_.end() ? stray->second : elsewhere;
  }

 private:
  const std::vector<Entry>& entries_;
  std::multimap<std::string, std::size_t> by_digest_;
  std::map<std::pair<int, std::string_view>, std::size_t> strays_;
};

}  // namespace

Collection::Collection(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    std::error_code ignored;
    const bool is_folder = std::filesystem::is_directory(path, ignored);
    for (const std::string& file : is_folder ? record_files_in(path) : std::set{path}) {
      try {
        read_file(file);
      } catch (const Error& error) {
        reject("{}: {}", file, error.what());
      }
    }
  }
}

void Collection::read_file(const std::string& path) {
  const FoundDocuments found = find_values(read_bytes(path), holds_documents);
  if (!found.passed_over.empty()) warnings_.push_back(path + ": " + found.passed_over.describe());
  const std::size_t before = entries_.size() + faults_.size();
  for (const auto& [root, line] : found.documents) {
    const bool by_line = found.documents.size() > 1 && line > 0;
    add_value(root.json(), by_line ? fmt::format("{}:{}", path, line) : path, 0);
  }
  if (entries_.size() + faults_.size() == before) {
    reject("it holds no KernelIndex document, record or submission");
  }
}

void Collection::add_value(const Json& value, const std::string& place, int scope) {
  if (document_faults_ + faults_.size() > max_record_faults) {
    const auto faulty =
        std::ranges::find_if(entries_, [](const Entry& each) { return !each.faults.empty(); });
    reject(
        "the documents are over the limit of {} faults, such as {}", max_record_faults,
        faulty == entries_.end() ? faults_.front() : faulty->place + ": " + faulty->faults.front());
  }
  if (value.is_array()) {
    for (std::size_t i = 0; i < value.size(); ++i) {
      add_value(value[i], fmt::format("{}[{}]", place, i), scope);
    }
  } else if (value.contains("run")) {
    add_record(value, place, scope);
  } else if (value.contains("manifest")) {
    check_wrapper(
        object({{"manifest", anything}, {"digest?", text(100)}, {"projectSlug?", text(200)}}),
        value, place, faults_);
    add_document(value.at("manifest"), place, scope);
    entries_.back().claim = text_at(value, "/digest");
  } else if (scope == 0 && is_submission(Field(std::make_shared<const Json>(value)))) {
    add_submission(value, place);
  } else {
    add_document(value, place, scope);
  }
}

void Collection::add_record(const Json& record, const std::string& place, int scope) {
  check_wrapper(object({{"run", anything}, {"protocol?", anything}, {"environment?", anything}}),
                record, place, faults_);
  const std::size_t run = entries_.size();
  add_document(record.at("run"), place + " run", scope, "BenchmarkRun");
  for (const auto& [key, kind] :
       {std::pair{"protocol", "BenchmarkProtocol"}, {"environment", "ExecutionEnvironment"}}) {
    if (!record.contains(key)) continue;
    entries_[run].companions.push_back(entries_.size());
    add_document(record.at(key), place + " " + key, scope, kind);
  }
}

void Collection::add_submission(const Json& submission, const std::string& place) {
  const Form list = list_of(anything);
  check_wrapper(object({{"projects?", list},
                        {"operations?", list},
                        {"workloads?", list},
                        {"implementations?", list},
                        {"runs?", list}}),
                submission, place, faults_);
  const int scope = ++submissions_;
  for (const auto& member : submission.items()) {
    if (member.value().is_array()) {
      add_value(member.value(), place + " " + shortened(member.key()), scope);
    }
  }
}

void Collection::add_document(const Json& document, const std::string& place, int scope,
                              std::string_view kind) {
  Entry entry{.document = std::make_shared<const Json>(document),
              .kind = kind.empty() ? text_at(document, "/kind") : std::string(kind),
              .digest = digest_of(document),
              .place = place,
              .scope = scope};
  if (!kind.empty()) one_of(kind)(value_at(document, "/kind"), "kind", entry.faults);
  if (entry.faults.empty()) entry.faults = structure_faults(document);
  document_faults_ += entry.faults.size();
  entries_.push_back(std::move(entry));
}

std::vector<DigestCheck> Collection::check_digests() const {
  const Resolver resolver(entries_);
  std::vector<DigestCheck> checks;
  const auto add = [&](std::size_t source, std::string_view kind, const std::string& stated,
                       std::optional<std::size_t> target) {
    const DigestState state = !target                              ? DigestState::unchecked
                              : entries_[*target].digest == stated ? DigestState::verified
                                                                   : DigestState::mismatched;
    checks.push_back({state, std::string(kind), stated, source, target});
  };
  for (std::size_t i = 0; i < entries_.size(); ++i) {
    const Entry& entry = entries_[i];
    if (!entry.claim.empty()) add(i, entry.kind, entry.claim, i);
    for (const auto& [path, kind] : links) {
      const std::string stated = text_at(*entry.document, path);
      if (!stated.empty()) add(i, kind, stated, resolver.target(entry, kind, stated));
    }
  }
  return checks;
}

}  // namespace kingpost::kernelindex
