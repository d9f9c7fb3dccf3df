// From a name on the command line to cases.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "suites/case.h"

namespace kingpost {

/// `--model`, `--weights` and `--cache`. One that is empty leaves the case as it is.
struct LlamaOptions {
  std::string model{};
  std::string weights{};
  std::string cache{};
};

struct LoadOptions {
  /// `--op`: the operator of a file that does not name its own.
  std::string op{};
  /// `--set NAME=VALUE,VALUE`, as typed.
  std::vector<std::string> settings{};
  LlamaOptions llama{};
  /// `--problems`: KernelBench's folder of levels, for the records that name its problems.
  std::string problems{};
  /// Runs such a problem's file, to give its case. Throws Error if it cannot.
  std::function<Case(const std::string& name)> read_problem{};
  /// Set by `--fit`: the most that a task or problem file is shrunk to, which may be infinite.
  std::optional<double> fit_gflop{};
  /// Called before each of many files whose code must be run to read it.
  std::function<void(std::size_t done, std::size_t total)> progress{};
};

/// Reads a file, a built-in suite, or a built-in operator to be sized by `--set`. Throws Error if
/// it cannot be read at all; a fault in one case is that case's `problem`. It never runs code.
Suite load_suite(const std::string& name_or_path, const LoadOptions& options = {});

std::vector<std::string> builtin_suite_names();
std::vector<std::string> builtin_operator_names();
/// The same names under their headings, in the order of the manual.
std::vector<std::pair<std::string, std::vector<std::string>>> builtin_operator_families();

/// The cases that match any of the globs, if there are any, and the preset, if there is one.
/// Primary cases come first.
std::vector<Case> select_cases(const Suite& suite, const std::vector<std::string>& filters,
                               const std::string& preset);

}  // namespace kingpost
