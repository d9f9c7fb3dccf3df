#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "history/schema.h"
#include "history/sol_score.h"
#include "runtime/math_mode.h"

namespace kingpost {
namespace {

template <class Value>
Json value_or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

void put_if_any(Json& object, const char* key, const std::string& text) {
  if (!text.empty()) object[key] = text;
}

std::int64_t whole_ns(double ns) { return std::llround(ns); }

/// At least 1, so that a reader may divide by it.
std::int64_t whole_median(const Timing& timing) {
  return std::max<std::int64_t>(1, whole_ns(timing.median_ns));
}

void put_timing(Json& row, const Timing& timing) {
  const std::int64_t median = whole_median(timing);
  row["median_ns"] = median;
  row["interval_ns"] = {std::min(median, whole_ns(std::floor(timing.interval_ns[0]))),
                        std::max(median, whole_ns(std::ceil(timing.interval_ns[1])))};
  if (const auto& mean = timing.mean) {
    row["mean_ns"] = whole_ns(mean->ns);
    row["std_ns"] = whole_ns(mean->std_ns);
    row["mean_interval_ns"] = {whole_ns(mean->interval_ns[0]), whole_ns(mean->interval_ns[1])};
  }
  row["samples"] = timing.samples_ns.size();
  row["roofline_fraction"] = value_or_null(timing.roofline_fraction);
  put_if_any(row, "roofline_limit", timing.roofline_limit);
  row["calls_per_sample"] = timing.calls_per_sample;
  row["cold"] = timing.cold;
  row["guarded"] = timing.guarded;
  put_if_any(row, "timer", timing.timer);
}

Json failure_to_json(const WrongOutput& wrong) {
  Json json{{"output", wrong.output}, {"count", wrong.count}, {"variation", wrong.variation}};
  if (wrong.count == 0) return json;
  json.update({{"index", wrong.index},
               {"got", wrong.got},
               {"wanted", wrong.wanted},
               {"allowed", wrong.allowed},
               {"pattern", wrong.pattern}});
  return json;
}

Comparison turned_round(Comparison comparison) {
  std::swap(comparison.subject, comparison.baseline);
  comparison.speedup = 1 / comparison.speedup;
  comparison.interval = {1 / comparison.interval[1], 1 / comparison.interval[0]};
  if (comparison.verdict == Verdict::faster || comparison.verdict == Verdict::slower) {
    comparison.verdict = comparison.verdict == Verdict::faster ? Verdict::slower : Verdict::faster;
  }
  return comparison;
}

/// A user's comparisons from its own side. The headline is against its baseline, or else against
/// the fastest of the others.
void put_speedups(Json& row, const CaseOutcome& outcome, const Result& result) {
  std::vector<Comparison> own;
  for (const Comparison& each : outcome.comparisons) {
    if (each.subject == result.implementation) own.push_back(each);
    if (each.baseline == result.implementation) own.push_back(turned_round(each));
  }
  std::ranges::stable_sort(
      own, {}, [](const Comparison& each) { return std::pair(!each.gates, each.speedup); });
  for (const Comparison& each : own) {
    const Json fields{{"over", each.baseline},
                      {"speedup", each.speedup},
                      {"speedup_interval", each.interval},
                      {"verdict", verdict_name(each.verdict)}};
    if (&each == own.data()) row.update(fields);
    row["speedups"].push_back(fields);
  }
}

void put_findings(Json& row, const Result& result) {
  put_if_any(row, "message", result.message);
  if (result.failure && has_failed(result)) row["failure"] = failure_to_json(*result.failure);
  put_if_any(row, "printed", result.printed);
  put_if_any(row, "reproduce", result.reproduce);
  put_if_any(row, "same_as", result.same_as);
  put_if_any(row, "device", result.device);
  if (result.software) row["software"] = true;
  put_if_any(row, "version", result.version);
  put_if_any(row, "route", result.route);
  if (result.inexact) row["inexact"] = true;
  if (result.tuned) row["tuned"] = true;
  put_if_any(row, "check_method", result.check_method);
  if (result.relative_error) row["relative_error"] = *result.relative_error;
  if (result.worst_share) row["worst_share"] = *result.worst_share;
  if (result.kingpost_share) row["kingpost_share"] = *result.kingpost_share;
  if (result.only_pytorch) row["only_pytorch"] = *result.only_pytorch;
  if (result.peak_bytes) row["peak_bytes"] = *result.peak_bytes;
  if (result.setup_ns) row["setup_ns"] = whole_ns(*result.setup_ns);
}

Json phase_to_json(const PhaseTime& phase) {
  return {{"median_ns", phase.median_ns},
          {"interval_ns", phase.interval_ns},
          {"ceiling_share", value_or_null(phase.ceiling_share)},
          {"samples_ns", phase.samples_ns}};
}

Json generation_to_json(const Generation& generation, const std::optional<Timing>& timing) {
  const auto& [weights, activations, cache] = generation.types;
  Json json = {{"prompt", generation.prompt},
               {"tokens", generation.tokens},
               {"weight_bytes", generation.weight_bytes},
               {"cache_bytes", generation.cache_bytes},
               {"types", {{"weights", weights}, {"activations", activations}, {"cache", cache}}}};
  if (timing && timing->phases) {
    json["prefill"] = phase_to_json(timing->phases->prefill);
    json["decode"] = phase_to_json(timing->phases->decode);
  }
  return json;
}

/// The value and the unit, if the timing gives them.
Json metric_value(const Metric& metric, const Timing& timing) {
  if (metric.type != first_token_metric && metric.type != token_rate_metric) {
    return {{"value", metric.work / std::max(1.0, std::round(timing.reported_ns()))},
            {"unit", metric.type == "bandwidth" ? "GB/s" : "GFLOP/s"}};
  }
  if (!timing.phases) return Json::object();
  if (metric.type == first_token_metric) {
    return {{"value", timing.phases->prefill.median_ns / 1e9}, {"unit", "s"}};
  }
  return {{"value", metric.work * 1e9 / timing.phases->decode.median_ns}, {"unit", "tokens/s"}};
}

Json published_to_json(const PublishedTime& published) {
  return {{"hardware", published.hardware},
          {"implementation", published.implementation},
          {"statistic", published.statistic},
          {"ns", whole_ns(published.ns)},
          {"comparable", false}};
}

Json shard_to_json(const Shard& shard) {
  Json cases = Json::array();
  for (const auto& [suite, name, place] : shard.cases) {
    cases.push_back({{"suite", suite}, {"case", name}, {"place", place}});
  }
  return {{"index", shard.index},
          {"count", shard.count},
          {"selection", shard.selection},
          {"cases", cases}};
}

void put_case_details(Json& row, const CaseRecord& record, const std::optional<Timing>& timing) {
  for (const Metric& metric : record.metrics) {
    Json entry = {{"type", metric.type}, {"work", metric.work}};
    if (timing) entry.update(metric_value(metric, *timing));
    row["metrics"].push_back(std::move(entry));
  }
  if (record.published) row["published"] = published_to_json(*record.published);
  for (const PublishedTime& other : record.also_published) {
    row["also_published"].push_back(published_to_json(other));
  }
  if (record.primary) row["primary"] = true;
  if (!record.parameters.empty()) row["parameters"] = attributes_to_json(record.parameters);
  if (!record.labels.empty()) row["labels"] = record.labels;
  row["workload"] = record.workload;
}

Json revision_to_json(const Revision& revision) {
  return {{"commit", revision.commit}, {"branch", revision.branch}, {"dirty", revision.dirty}};
}

}  // namespace

Json environment_to_json(const Environment& environment) {
  const CacheSizes& caches = environment.caches;
  Json fields = {{"cpu", environment.cpu},
                 {"isa", environment.isa},
                 {"threads", environment.threads},
                 {"backend", environment.backend},
                 {"device", environment.device},
                 {"cache_bytes", {{"l1", caches.l1}, {"l2", caches.l2}, {"l3", caches.l3}}},
                 {"os", environment.os},
                 {"version", environment.version}};
  if (environment.device_index != 0) fields["device_index"] = environment.device_index;
  if (environment.software) fields["software"] = true;
  return fields;
}

Json protocol_to_json(const Settings& settings) {
  Json protocol = {{"command", settings.timed ? "bench" : "check"},
                   {"cold", settings.cold},
                   {"seed", settings.seed},
                   {"timeout_seconds", value_or_null(settings.timeout_seconds)},
                   {"memory_limit_bytes", value_or_null(settings.memory_limit_bytes)},
                   {"budget_seconds", value_or_null(settings.budget_seconds)},
                   {"threshold_percent", settings.threshold_percent},
                   {"against", settings.against},
                   {"kernels", settings.kernels},
                   {"baseline", settings.baseline},
                   {"kernel_flags", settings.kernel_flags},
                   {"runners", settings.runners}};
  if (settings.without_ours) protocol["without_kingpost"] = true;
  if (settings.repeat) protocol["repeat"] = *settings.repeat;
  put_if_any(protocol, "compilers", settings.compilers);
  put_if_any(protocol, "name", settings.protocol);
  protocol["math"] = math_name(settings.math);
  put_if_any(protocol, "tuning", settings.context.tuning);
  put_if_any(protocol, "tuning_digest", settings.tuning_digest);
  return protocol;
}

Json invalid_case_to_json(const InvalidCase& invalid) {
  return {{"suite", invalid.suite}, {"case", invalid.name}, {"message", invalid.message}};
}

Json header_to_json(const RunHeader& header) {
  Json file = {{"schema", results_schema},
               {"started", header.started},
               {"complete", header.complete},
               {"environment", environment_to_json(header.environment)},
               {"protocol", protocol_to_json(header.settings)},
               {"identities", header.identities},
               {"ceilings", header.ceilings}};
  put_if_any(file, "run_id", header.run_id);
  if (!header.revision.commit.empty()) file["revision"] = revision_to_json(header.revision);
  for (const auto& [path, revision] : header.file_revisions) {
    Json entry = {{"file", path}};
    entry.update(revision_to_json(revision));
    file["file_revisions"].push_back(std::move(entry));
  }
  if (!header.kernel_paths.empty()) file["kernel_paths"] = header.kernel_paths;
  if (header.shard) file["shard"] = shard_to_json(*header.shard);
  for (const InvalidCase& invalid : header.invalid_cases) {
    file["invalid_cases"].push_back(invalid_case_to_json(invalid));
  }
  return file;
}

Json result_to_json(const CaseRecord& record, const Result& result) {
  const CaseOutcome& outcome = record.outcome;
  Json row = {{"suite", outcome.suite},
              {"case", outcome.name},
              {"implementation", result.implementation},
              {"role", role_name(result.role)},
              {"backend", result.backend},
              {"status", status_name(result.status)},
              {"flops", outcome.flops},
              {"bytes", outcome.bytes}};
  if (result.timing) put_timing(row, *result.timing);
  if (result.role == Role::kernel || result.role == Role::runner) {
    put_speedups(row, outcome, result);
  }
  if (const auto score = sol_score(record, result)) row["sol_score"] = *score;
  put_findings(row, result);
  if (result.generation) row["generation"] = generation_to_json(*result.generation, result.timing);
  put_case_details(row, record, result.timing);
  if (result.timing) row["samples_ns"] = result.timing->samples_ns;
  return row;
}

Json comparison_to_json(const CaseOutcome& outcome, const Comparison& comparison) {
  Json row = {{"suite", outcome.suite},
              {"case", outcome.name},
              {"subject", comparison.subject},
              {"baseline", comparison.baseline},
              {"speedup", comparison.speedup},
              {"interval", comparison.interval},
              {"verdict", verdict_name(comparison.verdict)},
              {"resolution", comparison.resolution},
              {"rounds", comparison.rounds},
              {"remeasured", comparison.remeasured},
              {"gates", comparison.gates}};
  for (const PhaseRatio& phase : comparison.phases) {
    row["phases"].push_back({{"phase", phase.name},
                             {"speedup", phase.speedup},
                             {"interval", phase.interval},
                             {"verdict", verdict_name(phase.verdict)},
                             {"rounds", phase.rounds}});
  }
  return row;
}

std::vector<ChangedField> changed_fields(const Json& before, const Json& after) {
  Json either = before;
  either.update(after);
  std::vector<ChangedField> changes;
  for (const auto& field : either.items()) {
    ChangedField change{field.key(), compact_text(before.value(field.key(), Json())),
                        compact_text(after.value(field.key(), Json()))};
    if (change.before != change.after) changes.push_back(std::move(change));
  }
  return changes;
}

std::string compact_text(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace kingpost
