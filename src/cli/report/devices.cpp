#include "cli/report/devices.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/terminal/text.h"
#include "kingpost/error.h"

namespace kingpost::cli {
namespace {

BackendSurvey survey_backend(const std::string& name) {
  constexpr int most_devices = 64;
  BackendSurvey survey{name};
  if (name == "cuda") survey.caveat = "The CUDA back end has not yet run on a GPU.";
  try {
    for (int device = 0; device < most_devices; ++device) {
      survey.devices.push_back(make_backend({.backend = name, .device = device})->info());
    }
  } catch (const Error& error) {
    if (survey.devices.empty()) survey.problem = error.what();
  }
  return survey;
}

}  // namespace

std::vector<BackendSurvey> survey_backends() {
  std::vector<BackendSurvey> surveys;
  for (const std::string& name : backend_names()) surveys.push_back(survey_backend(name));
  return surveys;
}

std::vector<std::string> survey_lines(const BackendSurvey& backend) {
  std::vector<std::string> lines;
  for (const DeviceInfo& device : backend.devices) {
    const std::string memory = device.memory_bytes > 0 ? format_bytes(device.memory_bytes) : "";
    const char* kind = device.software ? "a software device, on the processor" : "";
    lines.push_back(
        fmt::format("{}: {}", lines.size(), join({device.device, device.isa, memory, kind}, ", ")));
  }
  if (!backend.problem.empty()) lines.push_back("cannot start: " + backend.problem);
  if (!backend.caveat.empty()) lines.push_back(backend.caveat);
  return lines;
}

Json survey_to_json(const BackendSurvey& backend) {
  Json fields = {{"devices", Json::array()}};
  for (const DeviceInfo& device : backend.devices) {
    fields["devices"].push_back({{"name", device.device},
                                 {"isa", device.isa},
                                 {"software", device.software},
                                 {"memory_bytes", device.memory_bytes}});
  }
  if (!backend.problem.empty()) fields["problem"] = backend.problem;
  if (!backend.caveat.empty()) fields["caveat"] = backend.caveat;
  return fields;
}

}  // namespace kingpost::cli
