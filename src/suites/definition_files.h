// The definitions and workloads of FlashInfer-Bench and SOL-ExecBench, and how they find each
// other.
#pragma once

#include <filesystem>

#include "suites/case.h"

namespace kingpost {

struct DefinedWorkload {
  /// The definition's name, and the workload's axes.
  std::string name;
  std::filesystem::path definition{};
  /// "flashinfer" or "sol-execbench".
  std::string format{};
  /// The axes that it gives, and its scalar inputs.
  Attributes numbers{};
  /// How each input is made, as JSON.
  std::string inputs{};
  AccuracyRule::Allclose tolerance{1e-2, 1e-2};
  std::optional<CaseProblem> problem{};
};

/// Whether it is a definition, a file of workloads, or a folder with a definition below it.
bool has_definitions(const std::filesystem::path& path);

/// It runs no code. Throws Error if a definition has no workloads, or a workload no definition.
std::vector<DefinedWorkload> read_defined_workloads(const std::filesystem::path& path);

}  // namespace kingpost
