#include "harness/session/user_winners.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/shape.h"
#include "harness/cases/case_kind.h"
#include "harness/files.h"
#include "kingpost/error.h"
#include "runtime/math_mode.h"

namespace kingpost {
namespace {

constexpr std::size_t tuning_digest_digits = 16;

}  // namespace

std::string user_tuning_code(const Implementation& kernel) {
  return kernel.identity.substr(0, tuning_digest_digits);
}

std::string user_problem(const Case& test_case, Math math) {
  Workload workload = test_case.workload;
  std::vector<std::string> inputs;
  for (Workload::Input& input : workload.inputs) {
    input.recipe = {.encoding = input.recipe.encoding};
    inputs.push_back(to_string(input.type));
  }
  std::vector<std::string> operators;
  for (const Workload::Node& node : workload.nodes) operators.push_back(node.op);
  if (!kind_of(test_case).traits().workload_is_complete) operators.push_back(test_case.name);
  const Json whole = {workload_to_json(workload), attributes_to_json(test_case.parameters)};
  const std::string digest =
      content_digest(whole.dump(-1, ' ', false, Json::error_handler_t::replace));
  return tuning_field(fmt::format("{}: {} of {} ({})", math_name(math), fmt::join(operators, " + "),
                                  fmt::join(inputs, ", "), digest.substr(0, tuning_digest_digits)));
}

UserWinners::UserWinners(const Settings& settings, const DeviceInfo& device,
                         const std::vector<Implementation>& implementations)
    : math_(settings.math) {
  const std::string& path = settings.context.tuning;
  if (path.empty()) return;
  TuningFile file;
  try {
    file = TuningFile::read(path);
  } catch (const Error&) {
    return;
  }
  const std::string machine = tuning_machine(device);
  for (const Implementation& implementation : implementations) {
    if (!implementation.is_user_code()) continue;
    const std::string code = user_tuning_code(implementation);
    by_code_[code] = file.choices(code, machine);
    const auto has_its_name = [&](const TuningFile::Entry& entry) {
      return entry.choice.kernel == tuning_field(implementation.name);
    };
    if (by_code_[code].empty() && std::ranges::any_of(file.entries(machine), has_its_name)) {
      warn_of_tuning(fmt::format("{}: ignoring the stale winners of {}, which has changed since",
                                 path, implementation.name));
    }
  }
}

KnobValues UserWinners::parameters(const Implementation& implementation,
                                   const Case& test_case) const {
  const auto winners = by_code_.find(user_tuning_code(implementation));
  if (winners == by_code_.end() || winners->second.empty()) return {};
  const auto found = winners->second.find(user_problem(test_case, math_));
  return found == winners->second.end() ? KnobValues{} : found->second.knobs;
}

}  // namespace kingpost
