#include "history/kernelindex/export.h"

#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "history/identity.h"
#include "history/kernelindex/digest.h"
#include "history/kernelindex/specs.h"
#include "history/kernelindex/structure.h"
#include "history/kernelindex/yaml.h"
#include "suites/text.h"

namespace kingpost::kernelindex {
namespace {

/// Throws Error if the document is not valid, as can happen if the results file was edited.
Json make_document(const char* kind, const std::string& title, const Json& spec) {
  Json document = {
      {"apiVersion", api_version}, {"kind", kind}, {"metadata", nullptr}, {"spec", spec}};
  // Titles repeat, so a part of the digest makes a name unique. A project's name is its slug.
  std::string name = simplified(title, '-', 80);
  if (document["kind"] != "SoftwareProject" || name != title) {
    name += "-" + digest_of(document).substr(7, 12);
  }
  document["metadata"] = {{"name", name}, {"title", shortened(title, 200)}};
  const std::vector<std::string> faults = structure_faults(document);
  if (!faults.empty()) reject("its {} would be invalid: {}", kind, faults.front());
  return document;
}

Json joined(Json first, const Json& second) {
  first.update(second);
  return first;
}

class Exporter {
 public:
  explicit Exporter(const Run& run) : header_(run.header) {
    for (const CaseRecord& record : run.cases) {
      for (const Result& result : record.outcome.results) {
        if (result.timing) timings_.try_emplace(result.implementation, &*result.timing);
      }
    }
  }

  void add(const CaseRecord& record, const Result& result) {
    try {
      if (result.status == Status::unsupported) reject("unsupported");
      if (record.definition.empty()) reject("the results file does not describe its workload");
      add_chain(record, result);
    } catch (const std::exception& error) {
      export_.left_out.push_back(
          fmt::format("{} on {}: {}", result.implementation, record.outcome.name, error.what()));
    }
  }

  Export finish() {
    export_.runs = static_cast<int>(submission_["runs"].size());
    export_.files[submission_file] = to_yaml(submission_);
    return std::move(export_);
  }

 private:
  void add_chain(const CaseRecord& record, const Result& result) {
    const std::string& title = record.outcome.name;
    const std::string maker =
        result.role == Role::build ? "kingpost" : tracked_name(header_, result);
    const Json project = make_document("SoftwareProject", maker, {{"name", shortened(maker, 200)}});
    const Json operation = make_document("OperationSpec", title, operation_spec(record));
    const Json workload = make_document("WorkloadCase", title,
                                        joined({{"operationSpecDigest", digest_of(operation)}},
                                               workload_spec(record, header_.settings.seed)));
    const Json machine = environment_spec(header_, result);
    const Json environment =
        make_document("ExecutionEnvironment", text_at(machine, "/hardware/product"), machine);
    const Json implementation =
        make_document("ImplementationRevision", result.implementation,
                      joined(implementation_spec(header_, result, workload["spec"], machine),
                             {{"operation", {{"specDigest", digest_of(operation)}}}}));
    const Json method =
        protocol_spec(header_, result.timing ? &*result.timing : timings_[result.implementation]);
    const Json protocol =
        make_document("BenchmarkProtocol", text_at(method, "/comparability/family"), method);
    Json run = make_document("BenchmarkRun", result.implementation + " on " + title,
                             joined({{"implementationDigest", digest_of(implementation)},
                                     {"workloadDigest", digest_of(workload)},
                                     {"protocolDigest", digest_of(protocol)},
                                     {"environmentDigest", digest_of(environment)}},
                                    run_spec(header_, record, result)));
    if (!result.same_as.empty()) {
      run["metadata"]["description"] =
          shortened("Repeats the measurement of the same computation in " + result.same_as, 2000);
    }

    if (keep("project", project)) submission_["projects"].push_back(project);
    if (keep("operation", operation)) submission_["operations"].push_back(operation);
    if (keep("workload", workload)) submission_["workloads"].push_back(workload);
    if (keep("implementation", implementation)) {
      submission_["implementations"].push_back(
          {{"projectSlug", text_at(project, "/metadata/name")}, {"manifest", implementation}});
    }
    keep("protocol", protocol);
    keep("environment", environment);
    if (keep("run", run)) {
      submission_["runs"].push_back(
          {{"run", run}, {"protocol", protocol}, {"environment", environment}});
    }
  }

  /// Gives the document a file, and returns true, unless one with its digest has one.
  bool keep(const char* role, const Json& document) {
    if (!digests_.insert(digest_of(document)).second) return false;
    export_.files[fmt::format("{}-{}.json", role, text_at(document, "/metadata/name"))] =
        document.dump(2) + "\n";
    return true;
  }

  const RunHeader& header_;
  /// One for each implementation, so that its failures have the protocol of its other runs.
  std::map<std::string, const Timing*> timings_;
  std::set<std::string> digests_;
  Json submission_ = Json::parse(
      R"({"projects": [], "operations": [], "workloads": [], "implementations": [], "runs": []})");
  Export export_;
};

}  // namespace

Export export_run(const Run& run) {
  Exporter exporter(run);
  for (const CaseRecord& record : run.cases) {
    for (const Result& result : record.outcome.results) exporter.add(record, result);
  }
  return exporter.finish();
}

}  // namespace kingpost::kernelindex
