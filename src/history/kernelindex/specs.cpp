#include "history/kernelindex/specs.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "harness/files.h"
#include "harness/timing/protocol.h"
#include "harness/timing/statistics.h"
#include "history/identity.h"
#include "history/kernelindex/digest.h"
#include "history/schema.h"
#include "suites/text.h"

namespace kingpost::kernelindex {
namespace {

constexpr const char* comparator = "kingpost_error_bound";

std::string token_of(std::string_view text) {
  const std::string word = simplified(text, '_', 80);
  return word[0] >= 'a' ? word : "n" + word;
}

/// A token for each name, unlike those before it.
class Tokens {
 public:
  const std::string& operator()(const std::string& name) {
    const auto [entry, is_new] = tokens_.try_emplace(name, token_of(name));
    while (is_new && !taken_.insert(entry->second).second) entry->second += '_';
    return entry->second;
  }

 private:
  std::map<std::string, std::string> tokens_;
  std::set<std::string> taken_;
};

Json tensor_type(const Json& tensor) {
  static const std::map<std::string, std::string> names{
      {"f32", "fp32"}, {"f16", "fp16"}, {"u8", "uint8"}, {"i8", "int8"}, {"i64", "int64"}};
  const auto dtype = tensor.at("dtype").get<std::string>();
  // KernelIndex has no tensor of rank 0.
  return {{"shape", tensor.at("shape").empty() ? Json::array({1}) : tensor.at("shape")},
          {"dtype", names.contains(dtype) ? names.at(dtype) : token_of(dtype)}};
}

bool is_axis(const Attribute& value) {
  const auto* whole = std::get_if<std::int64_t>(&value);
  return whole != nullptr && *whole >= -largest_integer && *whole <= largest_integer;
}

std::string statement_of(const Json& node, Tokens& tokens) {
  const auto names = [&tokens](const Json& list) {
    std::vector<std::string> words;
    for (const Json& name : list) {
      words.push_back(name.is_null() ? "none" : tokens(name.get<std::string>()));
    }
    return words;
  };
  std::vector<std::string> arguments = names(node.at("inputs"));
  for (const auto& attribute : node.at("attributes").items()) {
    arguments.push_back(attribute.key() + "=" + compact_text(attribute.value()));
  }
  return fmt::format("{} = {}({})", join(names(node.at("outputs"))), text_at(node, "/op"),
                     join(arguments));
}

/// All that tells two operations on the same tensors apart.
std::string expression_of(const CaseRecord& record, const Json& definition, Tokens& tokens) {
  std::vector<std::string> statements;
  if (definition.contains("llama")) {
    statements.push_back("llama " + compact_text(definition.at("llama")));
  }
  for (const Json& input : definition.at("inputs")) {
    if (input.at("constant") == true) {
      statements.push_back("constant " + tokens(text_at(input, "/name")));
    }
  }
  for (const Json& node : definition.at("nodes")) statements.push_back(statement_of(node, tokens));
  if (definition.contains("task")) {
    statements.push_back("task file sha256:" + text_at(definition, "/task"));
  }
  Attributes others = record.parameters;
  std::erase_if(others, [](const auto& parameter) { return is_axis(parameter.second); });
  if (!others.empty()) {
    statements.push_back("parameters " + compact_text(attributes_to_json(others)));
  }

  const std::string whole = join(statements, "; ");
  return whole.size() <= 2000
             ? whole
             : shortened(whole, 1900) + " (all of it: sha256:" + content_digest(whole) + ")";
}

std::string family_of(const Json& definition) {
  if (definition.contains("llama")) return "llama";
  std::vector<std::string> operators;
  for (const Json& node : definition.at("nodes")) {
    const std::string op = text_at(node, "/op");
    if (std::ranges::count(operators, op) == 0) operators.push_back(op);
  }
  return operators.empty() ? "task" : simplified(join(operators), '-', 100);
}

Json axes_of(const CaseRecord& record) {
  Json axes = Json::object();
  Tokens tokens;
  for (const auto& [name, value] : record.parameters) {
    if (is_axis(value)) axes[tokens(name)] = std::get<std::int64_t>(value);
  }
  return axes;
}

/// A seed may have more bits than KernelIndex's integers.
Json generator_of(const Json& input, std::uint64_t run_seed) {
  constexpr int exact_bits = 53;
  const auto seed = input.at("seed").get<std::uint64_t>();
  Json parameters = {{"scale", input.at("scale")}, {"offset", input.at("offset")}};
  for (const auto& [name, bits] : {std::pair{"seed_high", seed >> exact_bits},
                                   {"run_seed", run_seed & largest_integer},
                                   {"run_seed_high", run_seed >> exact_bits}}) {
    if (bits != 0) parameters[name] = bits;
  }
  return {{"generator", "kingpost_" + token_of(text_at(input, "/dist"))},
          {"seed", seed & largest_integer},
          {"parameters", parameters}};
}

Json correctness_of(const Json& rule) {
  Json correctness = {{"comparator", comparator}};
  if (rule.contains("rtol")) {
    correctness.update({{"comparator", std::string(comparator) + "_and_allclose"},
                        {"maxAbsoluteError", rule.at("atol")},
                        {"maxRelativeError", rule.at("rtol")}});
  } else if (rule.contains("relative_l2")) {
    correctness.update({{"comparator", std::string(comparator) + "_and_relative_l2"},
                        {"maxRelativeError", rule.at("relative_l2")}});
  }
  return correctness;
}

std::string language_of(const Result& result) {
  if (result.role == Role::ours || result.role == Role::build) return "cpp";
  if (result.role == Role::peer) return "python";
  static const std::map<std::string, std::string> languages{
      {".c", "c"}, {".cpp", "cpp"}, {".cc", "cpp"}, {".py", "python"}};
  const auto known = languages.find(std::filesystem::path(result.implementation).extension());
  return known == languages.end() || result.role == Role::runner ? "unknown" : known->second;
}

std::string vendor_of(const std::string& product) {
  const std::string words = "_" + simplified(product, '_', 200) + "_";
  for (std::string vendor : {"nvidia", "amd", "intel", "apple", "qualcomm", "ampere", "arm"}) {
    if (words.find("_" + vendor + "_") != std::string::npos) return vendor;
  }
  return "unknown";
}

Json timing_spec(const Timing& timing) {
  const std::vector<double>& samples = timing.samples_ns;
  Json latency = {{"median", std::llround(timing.median_ns)}};
  if (timing.mean) latency["mean"] = std::llround(timing.mean->ns);
  if (samples.size() > 1) {
    for (const auto& [name, share] :
         {std::pair{"minimum", 0.0}, {"p05", 0.05}, {"p95", 0.95}, {"maximum", 1.0}}) {
      latency[name] = std::llround(quantile(samples, share));
    }
    const auto [low, high] = timing.reported_interval_ns();
    latency["confidence95"] = {std::llround(low), std::llround(high)};
  }
  return {{"primaryStatistic", timing.mean ? "mean" : "median"},
          {"samples", std::max<std::size_t>(samples.size(), 1)},
          {"latencyNs", latency}};
}

Json measurements_of(const Result& result) {
  Json list = Json::array();
  const auto add = [&list](const char* metric, const char* unit, const char* statistic,
                           std::optional<double> value) {
    if (!value || !std::isfinite(*value)) return;
    list.push_back(
        {{"metric", metric}, {"unit", unit}, {"statistic", statistic}, {"value", *value}});
  };
  if (const auto& timing = result.timing) {
    if (timing->mean) add("latency", "ns", "std", timing->mean->std_ns);
    add("roofline_fraction", "ratio", timing->mean ? "mean" : "median", timing->roofline_fraction);
  }
  add("relative_l2_error", "ratio", "maximum", result.relative_error);
  add("share_of_error_bound", "ratio", "maximum", result.worst_share);
  return list;
}

}  // namespace

std::string simplified(std::string_view text, char separator, std::size_t longest) {
  std::string word;
  for (const unsigned char c : text) {
    if (c < 0x80 && std::isalnum(c) != 0) {
      word += static_cast<char>(std::tolower(c));
    } else if (!word.empty() && word.back() != separator) {
      word += separator;
    }
  }
  word.resize(std::min(word.size(), longest));
  if (word.ends_with(separator)) word.pop_back();
  return word.empty() ? "unnamed" : word;
}

Json operation_spec(const CaseRecord& record) {
  const Json definition = Json::parse(record.definition);
  Json spec = {{"family", family_of(definition)}, {"axes", axes_of(record)}};
  for (Json& axis : spec["axes"]) axis = {{"role", "variable"}, {"type", "integer"}};
  Tokens tokens;
  for (const char* side : {"inputs", "outputs"}) {
    for (const Json& tensor : definition.at(side)) {
      Json type = tensor_type(tensor);
      type["layout"] = "row_major";
      spec[side].push_back({{"name", tokens(text_at(tensor, "/name"))}, {"tensor", type}});
    }
  }
  spec["semantics"] = {{"expression", expression_of(record, definition, tokens)},
                       {"mutation", "none"},
                       {"determinism", "unspecified"}};
  return spec;
}

Json workload_spec(const CaseRecord& record, std::uint64_t run_seed) {
  const Json definition = Json::parse(record.definition);
  Json tensors = Json::object();
  Tokens tokens;
  for (const Json& input : definition.at("inputs")) {
    Json tensor = tensor_type(input);
    tensor["data"] = generator_of(input, run_seed);
    tensors[tokens(text_at(input, "/name"))] = tensor;
  }
  return {{"axes", axes_of(record)},
          {"tensors", tensors},
          {"correctness", correctness_of(definition.at("rule"))}};
}

Json implementation_spec(const RunHeader& header, const Result& result, const Json& workload,
                         const Json& environment) {
  const bool is_file = result.role == Role::kernel || result.role == Role::baseline;
  Json revision = {
      {"version",
       fmt::format("{}+{:.16}", result.version.empty() ? "0" : shortened(result.version, 80),
                   identity_of(header, result.implementation))}};
  // Only a kernel's file is known to come from the repository that was asked.
  const Revision& source = revision_of(header, result.implementation);
  if (is_file && &source != &header.revision && !source.dirty && source.commit.size() == 40) {
    revision["commit"] = source.commit;
  }

  Json callable = {{"language", language_of(result)}};
  if (is_file) callable["path"] = shortened(result.implementation, 500);
  if (!result.route.empty()) callable["symbol"] = shortened(result.route, 200);

  std::set<std::string> dtypes;
  for (const Json& tensor : workload.at("tensors")) dtypes.insert(text_at(tensor, "/dtype"));
  const Json support = {
      {"hardwareArchitectures", Json::array({text_at(environment, "/hardware/architecture")})},
      {"dtypes", dtypes}};
  Json licensing = Json::object();
  if (result.role == Role::ours) licensing["declared"] = "Apache-2.0";
  return {{"projectRevision", revision},
          {"callable", callable},
          {"support", support},
          {"licensing", licensing}};
}

Json protocol_spec(const RunHeader& header, const Timing* timing) {
  const Settings& settings = header.settings;
  const FixedProtocol* fixed = find_protocol(settings.protocol);
  const bool guarded = timing != nullptr && timing->guarded;
  Json measurement = {{"timer", timing != nullptr ? token_of(timing->timer) : "none"},
                      {"compileIncluded", false},
                      {"setupIncluded", false},
                      {"inputRegeneration", guarded ? "per_sample" : "none"},
                      {"primaryStatistic", !settings.timed    ? "none"
                                           : fixed != nullptr ? "mean"
                                                              : "median"}};
  std::string family = "kingpost_check";
  std::string notes = "Verified, and not timed.";
  if (fixed != nullptr) {
    measurement.update({{"warmupIterations", fixed->warm_ups}, {"samples", fixed->trials}});
    family = fmt::format("kingpost_{}", fixed->name);
    notes = fmt::format(
        "The warm-ups, flushes, trials and statistic of {}, read from the timer named here. "
        "Not comparable with runs that used another timer.",
        fixed->name);
  } else if (settings.timed) {
    family = settings.cold ? "kingpost_cold" : "kingpost_warm";
    notes = fmt::format(
        "The median of short rounds, sampled until its interval is tight or the budget is spent. "
        "{}",
        settings.cold ? "The caches are flushed before each call." : "The caches are warm.");
  }
  const bool fast = settings.math == Math::fast;
  if (fast) {
    family += "_fast_math";
    notes += " Methods with only a norm-wise error bound are allowed.";
  }
  if (!settings.context.tuning.empty()) {
    family += "_tuned";
    notes += " Kernels were tuned for this machine.";
  }
  return {
      {"harness", {{"name", "kingpost"}, {"version", shortened(header.environment.version, 100)}}},
      {"measurement", measurement},
      {"correctness",
       {{"reference", fast ? "float64, with a norm-wise error bound"
                           : "float64, with an error bound for each element"},
        {"comparator", comparator}}},
      {"comparability", {{"family", family}, {"notes", notes}}}};
}

Json environment_spec(const RunHeader& header, const Result& result) {
  const Environment& machine = header.environment;
  const bool is_ours = result.backend == machine.backend &&
                       (result.role != Role::runner || result.device == machine.device);
  const std::string& product = is_ours ? machine.device : result.device;
  Json hardware = {{"vendor", vendor_of(product)},
                   {"product", shortened(product.empty() ? "unknown" : product, 200)},
                   {"architecture", is_ours ? token_of(machine.isa) : "unknown"}};
  // Runs on different numbers of threads must not be ranked, and no field is meant for that.
  if (result.backend == "cpu") {
    hardware["formFactor"] =
        fmt::format("{} thread{}", machine.threads, machine.threads == 1 ? "" : "s");
  }
  return {{"hardware", hardware}, {"software", {{"operatingSystem", shortened(machine.os, 200)}}}};
}

Json run_spec(const RunHeader& header, const CaseRecord& record, const Result& result) {
  Json spec = {{"status", status_name(result.status)}};
  if (result.timing) spec["timing"] = timing_spec(*result.timing);
  if (const Json list = measurements_of(result); !list.empty()) spec["measurements"] = list;
  spec["sourceNative"] = {
      {"source", "kingpost"},
      {"benchmark", std::string(own_workload_prefix) + record.workload},
      {"externalId", shortened(result.implementation + "/" + record.outcome.name, 500)}};
  spec["observedAt"] = header.started;
  return spec;
}

}  // namespace kingpost::kernelindex
