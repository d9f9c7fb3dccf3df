#include "history/kernelindex/import.h"

#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "history/kernelindex/digest.h"
#include "history/kernelindex/specs.h"
#include "history/published.h"
#include "history/schema.h"
#include "suites/readers.h"

namespace kingpost::kernelindex {
namespace {

/// Each run is stored with the documents that it names, which any number of runs may share.
constexpr std::size_t max_imported_bytes = std::size_t{128} << 20;

class Matcher {
 public:
  explicit Matcher(const Collection& collection)
      : entries_(collection.entries()), checks_(entries_.size()) {
    std::vector<std::size_t> sizes;
    sizes.reserve(entries_.size());
    for (const Entry& entry : entries_) sizes.push_back(compact_text(*entry.document).size());
    std::size_t bytes = 0;
    for (DigestCheck& check : collection.check_digests()) {
      if (check.target && entries_[check.stated_by].kind == "BenchmarkRun") {
        bytes += sizes[*check.target];
      }
      checks_[check.stated_by].push_back(std::move(check));
    }
    if (bytes > max_imported_bytes) {
      reject(
          "the runs are over the limit of {} once each has its own copy of the documents that it "
          "names",
          format_bytes(max_imported_bytes));
    }
  }

  Candidate consider(std::size_t index) const {
    const Entry& run = entries_[index];
    Candidate candidate{text_at(*run.document, "/metadata/name")};
    if (candidate.name.empty()) candidate.name = run.place;
    candidate.note = damage(index);
    candidate.damaged = !candidate.note.empty();
    if (candidate.damaged) return candidate;
    try {
      candidate.match = match(index, candidate.note);
    } catch (const Error& error) {
      candidate.note = error.what();
    }
    return candidate;
  }

 private:
  /// The first fault in the chain that starts at an entry. Empty if there is none.
  std::string damage(std::size_t index) const {
    const Entry& entry = entries_[index];
    if (!entry.faults.empty()) {
      return fmt::format("its {} is invalid: {}", entry.kind, entry.faults.front());
    }
    for (const DigestCheck& check : checks_[index]) {
      if (check.state == DigestState::mismatched) {
        return fmt::format("the digest of its {} is mismatched", check.kind);
      }
      // Links between valid documents lead only away from the run, so this ends.
      const std::size_t next = check.target.value_or(index);
      if (std::string fault = next == index ? "" : damage(next); !fault.empty()) return fault;
    }
    return "";
  }

  /// The run with those of the documents it names that are here.
  Json record_of(std::size_t index) const {
    static const std::map<std::string, std::string> keys{
        {"BenchmarkProtocol", "protocol"},
        {"ExecutionEnvironment", "environment"},
        {"WorkloadCase", "workload"},
        {"ImplementationRevision", "implementation"}};
    Json record = {{"run", *entries_[index].document}};
    for (const DigestCheck& check : checks_[index]) {
      if (check.target && keys.contains(check.kind)) {
        record[keys.at(check.kind)] = *entries_[*check.target].document;
      }
    }
    return record;
  }

  /// Throws Error, with the reason, if the run matches no case.
  PublishedRun match(std::size_t index, std::string& case_name) const {
    const Json record = record_of(index);
    const Json& spec = value_at(record, "/run/spec");
    if (const std::string status = text_at(spec, "/status"); status != "passed") {
      reject("its status is {}", status);
    }
    const std::string statistic = text_at(spec, "/timing/primaryStatistic");
    const auto ns = duration_ns(value_at(spec, "/timing/latencyNs/" + statistic));
    if (!ns) {
      reject("it has no {}",
             statistic.empty() ? "timing" : statistic + ", which is its primary statistic");
    }

    const std::string id = text_at(spec, "/sourceNative/externalId");
    const std::string benchmark = text_at(spec, "/sourceNative/benchmark");
    PublishedRun run{
        entries_[index].digest,
        "",
        {"unnamed hardware", id.substr(0, id.find('/')), statistic, static_cast<double>(*ns)},
        compact_text(record)};
    if (text_at(spec, "/sourceNative/source") == "kingpost" &&
        benchmark.starts_with(own_workload_prefix)) {
      run.workload = benchmark.substr(own_workload_prefix.size());
      case_name = id.substr(id.find('/') + 1);
    } else {
      const Case known = known_case(record);
      run.workload = known.problem ? problem_key(known.name) : describe_case(known).workload;
      run.time = known.published.value_or(run.time);
      case_name = known.name;
    }
    take_text(record, "/environment/spec/hardware/product", run.time.hardware);
    take_text(record, "/implementation/metadata/title", run.time.implementation);
    return run;
  }

  static void take_text(const Json& record, std::string_view path, std::string& target) {
    if (std::string text = text_at(record, path); !text.empty()) target = std::move(text);
  }

  /// The case that the record would run if it were given as a suite.
  static Case known_case(const Json& record) {
    std::string name = text_at(record, "/run/spec/workloadDigest");
    take_text(record, "/workload/metadata/name", name);
    take_text(record, "/run/spec/sourceNative/externalId", name);
    SuiteBuilder builder(name);
    read_kernelindex_records(Field(std::make_shared<const Json>(record)), {}, builder);
    Case known = builder.finish().cases.at(0);
    const bool needs_file = known.problem && known.labels.contains("format") && known.published;
    if (known.problem && !needs_file) reject("kingpost has no case for its workload, {}", name);
    return known;
  }

  const std::vector<Entry>& entries_;
  std::vector<std::vector<DigestCheck>> checks_;  ///< By the entry that states them.
};

}  // namespace

std::vector<Candidate> match_runs(const Collection& collection) {
  const Matcher matcher(collection);
  std::vector<Candidate> candidates;
  std::set<std::pair<std::string, bool>> seen;
  for (std::size_t index = 0; index < collection.entries().size(); ++index) {
    const Entry& entry = collection.entries()[index];
    if (entry.kind != "BenchmarkRun") continue;
    Candidate candidate = matcher.consider(index);
    if (seen.emplace(entry.digest, candidate.damaged).second) {
      candidates.push_back(std::move(candidate));
    }
  }
  return candidates;
}

}  // namespace kingpost::kernelindex
