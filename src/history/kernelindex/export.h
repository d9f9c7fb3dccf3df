// From a run to KernelIndex's documents.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "history/run.h"

namespace kingpost::kernelindex {

inline constexpr const char* submission_file = "submission.yaml";

struct Export {
  /// By name: a JSON file for each distinct document, and submission.yaml, which has them all.
  std::map<std::string, std::string> files;
  int runs = 0;
  /// A line for each result that has no record, with the reason.
  std::vector<std::string> left_out;
};

Export export_run(const Run& run);

}  // namespace kingpost::kernelindex
