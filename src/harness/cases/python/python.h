// Cases that a user's Python file defines: task files, and KernelBench's PyTorch problems.
#pragma once

#include <string>
#include <vector>

#include "suites/load.h"

namespace kingpost {

/// Runs a Python file with `get_inputs()` and `forward(...)` to learn its shapes and cost.
Suite load_task_suite(const std::string& path, const LoadOptions& options);

/// Whether this is a KernelBench problem file, or a folder that has some. It runs no code.
bool is_model_suite(const std::string& path);

/// Runs the problems that the filters select, to learn their shapes and costs. The others are
/// given by name only.
Suite load_model_suite(const std::string& path, const LoadOptions& options,
                       const std::vector<std::string>& filters);

/// For `LoadOptions::read_problem`.
std::function<Case(const std::string&)> problem_finder(const LoadOptions& options);

/// The same two for the definitions of FlashInfer-Bench and SOL-ExecBench.
bool is_definition_suite(const std::string& path);
Suite load_definition_suite(const std::string& path, const LoadOptions& options,
                            const std::vector<std::string>& filters);

}  // namespace kingpost
