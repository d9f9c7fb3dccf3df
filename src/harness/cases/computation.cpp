#include "harness/cases/computation.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "harness/cases/case_kind.h"
#include "harness/files.h"

namespace kingpost {

std::string computation_key(const Case& test_case) {
  if (test_case.problem || !kind_of(test_case).traits().workload_is_complete) return "";
  const AccuracyRule& rule = test_case.rule;
  const auto allclose = rule.allclose.value_or(AccuracyRule::Allclose{-1, -1});
  const auto workload = Json::to_cbor(workload_to_json(test_case.workload));
  return content_digest(fmt::format("{} {} {} {} ", rule.relative_l2.value_or(-1), allclose.rtol,
                                    allclose.atol, rule.draws) +
                        std::string(workload.begin(), workload.end()));
}

}  // namespace kingpost
