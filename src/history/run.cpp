#include "history/run.h"

#include <fmt/core.h>
#include <sys/utsname.h>

#include <array>
#include <ctime>
#include <nlohmann/json.hpp>

#include "graph/access.h"
#include "harness/cases/case_kind.h"
#include "harness/files.h"
#include "history/schema.h"
#include "runtime/backend.h"

namespace kingpost {
namespace {

std::string operating_system() {
  utsname system{};
  if (uname(&system) != 0) return "unknown";
  return fmt::format("{} {} {}", system.sysname, system.release, system.machine);
}

std::string workload_digest(const Case& test_case) {
  if (test_case.problem) return content_digest(test_case.problem->message);
  const AccuracyRule& rule = test_case.rule;
  const AccuracyRule::Allclose allclose = rule.allclose.value_or(AccuracyRule::Allclose{-1, -1});
  return content_digest(fmt::format(
      "{}\n{}\n{} {} {} {}\n{}", compact_text(workload_to_json(test_case.workload)),
      compact_text(attributes_to_json(test_case.parameters)), rule.relative_l2.value_or(-1),
      allclose.rtol, allclose.atol, rule.draws, kind_of(test_case).source().value_or("")));
}

std::string definition_of(const Case& test_case) {
  if (test_case.problem) return "";
  Json definition = workload_to_json(test_case.workload);
  const AccuracyRule& rule = test_case.rule;
  Json& terms = definition["rule"] = {{"draws", rule.draws}};
  if (rule.relative_l2) terms["relative_l2"] = *rule.relative_l2;
  if (rule.allclose) terms.update({{"rtol", rule.allclose->rtol}, {"atol", rule.allclose->atol}});
  if (const auto source = kind_of(test_case).source()) {
    definition["task"] = content_digest(*source);
  }
  return compact_text(definition);
}

}  // namespace

Environment describe_environment(const ContextOptions& options) {
  ContextOptions untuned = options;
  untuned.tuning.clear();  // Its warnings are for those who run kernels to give.
  const Context context(untuned);
  const DeviceInfo device = Access::backend(context)->info();
  return {.cpu = processor_name(),
          .isa = device.isa,
          .threads = device.threads,
          .backend = device.backend,
          .device = device.device,
          .device_index = options.device,
          .software = device.software,
          .caches = cache_sizes(),
          .os = operating_system(),
          .version = version()};
}

CaseRecord describe_case(const Case& test_case) {
  CaseRecord record{.workload = workload_digest(test_case),
                    .definition = definition_of(test_case),
                    .parameters = test_case.parameters,
                    .labels = test_case.labels,
                    .metrics = test_case.metrics,
                    .published = test_case.published,
                    .primary = test_case.primary};
  record.outcome.suite = test_case.suite;
  record.outcome.name = test_case.name;
  return record;
}

bool is_rival(Role role) {
  return role == Role::peer || role == Role::build || role == Role::baseline;
}

bool has_failed(const Result& result) {
  return result.status != Status::passed && result.status != Status::unsupported;
}

std::string utc_now() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  gmtime_r(&now, &parts);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%SZ", &parts)};
}

}  // namespace kingpost
