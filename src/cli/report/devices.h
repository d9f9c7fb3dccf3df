// The back ends of this build, and the devices that each can open.
#pragma once

#include <string>
#include <vector>

#include "runtime/backend.h"
#include "suites/workload.h"

namespace kingpost::cli {

struct BackendSurvey {
  std::string name;
  /// In the order of `--device`.
  std::vector<DeviceInfo> devices{};
  /// Why it has none.
  std::string problem{};
  /// What a user should know before relying on it.
  std::string caveat{};
};

/// Opens each device of each back end, briefly.
std::vector<BackendSurvey> survey_backends();

/// A line for each device, then the problem and the caveat.
std::vector<std::string> survey_lines(const BackendSurvey& backend);
Json survey_to_json(const BackendSurvey& backend);

}  // namespace kingpost::cli
