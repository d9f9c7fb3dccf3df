// Fields that are unknown are passed over, and most may be missing, so that schema 1 can grow.
#include <limits>
#include <nlohmann/json.hpp>
#include <type_traits>

#include "base/error.h"
#include "history/schema.h"
#include "runtime/math_mode.h"

namespace kingpost {
namespace {

/// JSON has no NaN or infinity, and writes both as null.
double number_or_nan(const Json& json) {
  return json.is_null() ? std::numeric_limits<double>::quiet_NaN() : json.get<double>();
}

/// An object, and where in the file it is.
class Fields {
 public:
  Fields(const Json& json, std::string place) : json_(&json), place_(std::move(place)) {
    if (!json.is_object()) reject("{} is not an object", place_.empty() ? "the document" : place_);
  }

  bool has(const char* key) const { return json_->contains(key); }

  template <class Value>
  Value required(const char* key) const {
    if (!has(key)) reject("{} is missing", place_of(key));
    try {
      if constexpr (std::is_same_v<Value, double>) return number_or_nan(json_->at(key));
      return json_->at(key).get<Value>();
    } catch (const Json::exception&) {
      reject("{} has the wrong type", place_of(key));
    }
  }

  template <class Value>
  void read(const char* key, Value& target) const {
    if (has(key)) target = required<Value>(key);
  }

  template <class Value>
  void read(const char* key, std::optional<Value>& target) const {
    if (has(key) && !json_->at(key).is_null()) target = required<Value>(key);
  }

  void read(const char* key, std::array<double, 2>& target) const {
    const auto ends = required<std::vector<Json>>(key);
    const auto is_end = [](const Json& end) { return end.is_number() || end.is_null(); };
    if (ends.size() != 2 || !is_end(ends[0]) || !is_end(ends[1])) {
      reject("{} is not a pair of numbers", place_of(key));
    }
    target = {number_or_nan(ends[0]), number_or_nan(ends[1])};
  }

  template <class Enum>
  Enum word(const char* key, std::optional<Enum> (*parse)(std::string_view)) const {
    const auto text = required<std::string>(key);
    const std::optional<Enum> value = parse(text);
    if (!value) reject("{} has the unknown value '{}'", place_of(key), text);
    return *value;
  }

  Fields object(const char* key) const {
    if (!has(key)) reject("{} is missing", place_of(key));
    return {json_->at(key), place_of(key)};
  }

  std::vector<Fields> objects(const char* key) const {
    std::vector<Fields> items;
    if (!has(key)) return items;
    if (!json_->at(key).is_array()) reject("{} is not a list", place_of(key));
    for (const Json& item : json_->at(key)) {
      items.emplace_back(item, fmt::format("{}[{}]", place_of(key), items.size()));
    }
    return items;
  }

  /// The text of each field. Asking for many by name would search the object for each.
  std::map<std::string, std::string> texts() const {
    std::map<std::string, std::string> found;
    for (const auto& field : json_->items()) found[field.key()] = compact_text(field.value());
    return found;
  }

  Attributes attributes() const { return attributes_from_json(*json_); }

 private:
  std::string place_of(const char* key) const { return place_.empty() ? key : place_ + "." + key; }

  const Json* json_;
  std::string place_;
};

Environment read_environment(const Fields& fields) {
  Environment environment;
  fields.read("cpu", environment.cpu);
  fields.read("isa", environment.isa);
  fields.read("threads", environment.threads);
  fields.read("backend", environment.backend);
  fields.read("device", environment.device);
  fields.read("device_index", environment.device_index);
  fields.read("software", environment.software);
  fields.read("os", environment.os);
  fields.read("version", environment.version);
  if (fields.has("cache_bytes")) {
    const Fields caches = fields.object("cache_bytes");
    caches.read("l1", environment.caches.l1);
    caches.read("l2", environment.caches.l2);
    caches.read("l3", environment.caches.l3);
  }
  return environment;
}

Settings read_protocol(const Fields& fields) {
  Settings settings;
  settings.timed = fields.required<std::string>("command") == "bench";
  fields.read("name", settings.protocol);
  fields.read("cold", settings.cold);
  if (fields.has("math")) settings.math = fields.word("math", parse_math);
  fields.read("tuning", settings.context.tuning);
  fields.read("tuning_digest", settings.tuning_digest);
  fields.read("seed", settings.seed);
  fields.read("repeat", settings.repeat);
  fields.read("timeout_seconds", settings.timeout_seconds);
  fields.read("memory_limit_bytes", settings.memory_limit_bytes);
  fields.read("budget_seconds", settings.budget_seconds);
  fields.read("threshold_percent", settings.threshold_percent);
  fields.read("against", settings.against);
  fields.read("kernels", settings.kernels);
  fields.read("baseline", settings.baseline);
  fields.read("without_kingpost", settings.without_ours);
  fields.read("kernel_flags", settings.kernel_flags);
  fields.read("compilers", settings.compilers);
  fields.read("runners", settings.runners);
  return settings;
}

Revision read_revision(const Fields& fields) {
  Revision revision;
  fields.read("commit", revision.commit);
  fields.read("branch", revision.branch);
  fields.read("dirty", revision.dirty);
  return revision;
}

Shard read_shard(const Fields& fields) {
  Shard shard{fields.required<int>("index"), fields.required<int>("count"),
              fields.required<std::string>("selection")};
  if (shard.index < 1 || shard.index > shard.count || shard.count > max_shards) {
    reject("there can be no shard {}/{}", shard.index, shard.count);
  }
  for (const Fields& member : fields.objects("cases")) {
    shard.cases.push_back({member.required<std::string>("suite"),
                           member.required<std::string>("case"),
                           member.required<std::int64_t>("place")});
  }
  return shard;
}

RunHeader read_header(const Fields& file) {
  RunHeader header;
  header.environment = read_environment(file.object("environment"));
  if (file.has("protocol")) header.settings = read_protocol(file.object("protocol"));
  if (file.has("shard")) header.shard = read_shard(file.object("shard"));
  file.read("started", header.started);
  file.read("complete", header.complete);
  file.read("identities", header.identities);
  file.read("ceilings", header.ceilings);
  file.read("run_id", header.run_id);
  file.read("kernel_paths", header.kernel_paths);
  if (file.has("revision")) header.revision = read_revision(file.object("revision"));
  for (const Fields& entry : file.objects("file_revisions")) {
    header.file_revisions[entry.required<std::string>("file")] = read_revision(entry);
  }
  for (const Fields& invalid : file.objects("invalid_cases")) {
    header.invalid_cases.push_back({invalid.required<std::string>("suite"),
                                    invalid.required<std::string>("case"),
                                    invalid.required<std::string>("message")});
  }
  return header;
}

Timing read_timing(const Fields& row) {
  Timing timing;
  row.read("median_ns", timing.median_ns);
  row.read("interval_ns", timing.interval_ns);
  row.read("samples_ns", timing.samples_ns);
  if (row.has("mean_ns")) {
    MeanTime& mean = timing.mean.emplace();
    row.read("mean_ns", mean.ns);
    row.read("std_ns", mean.std_ns);
    row.read("mean_interval_ns", mean.interval_ns);
  }
  row.read("calls_per_sample", timing.calls_per_sample);
  row.read("cold", timing.cold);
  row.read("guarded", timing.guarded);
  row.read("timer", timing.timer);
  row.read("roofline_fraction", timing.roofline_fraction);
  row.read("roofline_limit", timing.roofline_limit);
  return timing;
}

PhaseTime read_phase(const Fields& fields) {
  PhaseTime phase{fields.required<double>("median_ns")};
  fields.read("interval_ns", phase.interval_ns);
  fields.read("samples_ns", phase.samples_ns);
  fields.read("ceiling_share", phase.ceiling_share);
  return phase;
}

void read_generation(const Fields& fields, Result& result) {
  Generation& generation = result.generation.emplace();
  fields.read("prompt", generation.prompt);
  fields.read("tokens", generation.tokens);
  fields.read("weight_bytes", generation.weight_bytes);
  fields.read("cache_bytes", generation.cache_bytes);
  const Fields types = fields.object("types");
  types.read("weights", generation.types.weights);
  types.read("activations", generation.types.activations);
  types.read("cache", generation.types.cache);
  if (result.timing && fields.has("prefill")) {
    result.timing->phases = {read_phase(fields.object("prefill")),
                             read_phase(fields.object("decode"))};
  }
}

WrongOutput read_failure(const Fields& fields) {
  WrongOutput wrong;
  fields.read("output", wrong.output);
  fields.read("count", wrong.count);
  fields.read("index", wrong.index);
  fields.read("got", wrong.got);
  fields.read("wanted", wrong.wanted);
  fields.read("allowed", wrong.allowed);
  fields.read("pattern", wrong.pattern);
  fields.read("variation", wrong.variation);
  return wrong;
}

Result read_result(const Fields& row) {
  Result result;
  result.implementation = row.required<std::string>("implementation");
  result.status = row.word("status", parse_status);
  if (row.has("role")) result.role = row.word("role", parse_role);
  row.read("backend", result.backend);
  row.read("device", result.device);
  row.read("software", result.software);
  row.read("version", result.version);
  row.read("route", result.route);
  row.read("message", result.message);
  if (row.has("failure")) result.failure = read_failure(row.object("failure"));
  row.read("printed", result.printed);
  row.read("reproduce", result.reproduce);
  row.read("inexact", result.inexact);
  row.read("tuned", result.tuned);
  row.read("check_method", result.check_method);
  if (row.has("relative_error")) result.relative_error = row.required<double>("relative_error");
  if (row.has("worst_share")) result.worst_share = row.required<double>("worst_share");
  row.read("kingpost_share", result.kingpost_share);
  row.read("only_pytorch", result.only_pytorch);
  row.read("setup_ns", result.setup_ns);
  row.read("peak_bytes", result.peak_bytes);
  row.read("same_as", result.same_as);
  if (row.has("median_ns")) result.timing = read_timing(row);
  if (row.has("generation")) read_generation(row.object("generation"), result);
  return result;
}

PublishedTime read_published(const Fields& fields) {
  return {fields.required<std::string>("hardware"), fields.required<std::string>("implementation"),
          fields.required<std::string>("statistic"), fields.required<double>("ns")};
}

CaseRecord read_case_details(const Fields& row) {
  CaseRecord record;
  row.read("suite", record.outcome.suite);
  row.read("case", record.outcome.name);
  row.read("flops", record.outcome.flops);
  row.read("bytes", record.outcome.bytes);
  row.read("workload", record.workload);
  row.read("labels", record.labels);
  row.read("primary", record.primary);
  if (row.has("parameters")) record.parameters = row.object("parameters").attributes();
  for (const Fields& metric : row.objects("metrics")) {
    record.metrics.push_back(
        {metric.required<std::string>("type"), metric.required<double>("work")});
  }
  if (row.has("published")) record.published = read_published(row.object("published"));
  for (const Fields& other : row.objects("also_published")) {
    record.also_published.push_back(read_published(other));
  }
  return record;
}

Comparison read_comparison(const Fields& row) {
  Comparison comparison;
  comparison.subject = "kingpost";
  row.read("subject", comparison.subject);
  comparison.baseline = row.required<std::string>("baseline");
  comparison.speedup = row.required<double>("speedup");
  row.read("interval", comparison.interval);
  comparison.verdict = row.word("verdict", parse_verdict);
  row.read("resolution", comparison.resolution);
  row.read("rounds", comparison.rounds);
  row.read("remeasured", comparison.remeasured);
  row.read("gates", comparison.gates);
  for (const Fields& fields : row.objects("phases")) {
    PhaseRatio phase{fields.required<std::string>("phase"), fields.required<double>("speedup")};
    fields.read("interval", phase.interval);
    phase.verdict = fields.word("verdict", parse_verdict);
    fields.read("rounds", phase.rounds);
    comparison.phases.push_back(std::move(phase));
  }
  return comparison;
}

}  // namespace

Run run_from_json(const Json& file) {
  const Fields top(file, "");
  const auto schema = top.required<double>("schema");
  if (schema != results_schema) {
    reject("it has schema {}, and this kingpost reads schema {}{}", schema, results_schema,
           schema > results_schema ? "; use a newer kingpost" : "");
  }
  if (!top.has("results")) reject("results is missing");

  Run run{.header = read_header(top)};
  std::map<std::pair<std::string, std::string>, std::size_t> places;
  for (const Fields& row : top.objects("results")) {
    const auto [place, is_new] = places.try_emplace(
        {row.required<std::string>("suite"), row.required<std::string>("case")}, run.cases.size());
    if (is_new) run.cases.push_back(read_case_details(row));
    run.cases[place->second].outcome.results.push_back(read_result(row));
  }
  if (top.has("workloads")) {
    auto definitions = top.object("workloads").texts();
    for (CaseRecord& record : run.cases) record.definition = definitions[record.workload];
  }
  for (const Fields& row : top.objects("comparisons")) {
    const auto name = row.required<std::string>("case");
    const auto place = places.find({row.required<std::string>("suite"), name});
    if (place == places.end()) reject("comparisons names the case '{}', which has no result", name);
    run.cases[place->second].outcome.comparisons.push_back(read_comparison(row));
  }
  return run;
}

}  // namespace kingpost
