// The options that more than one command has. The rest are in each command's file.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/session/session.h"
#include "suites/load.h"

namespace kingpost::cli {

/// The command line as it was typed.
struct Invocation {
  std::string program = "kingpost";
  std::vector<std::string> arguments{};
};

/// The cases that a command works on.
struct CaseOptions {
  std::vector<std::string> suites{};
  LoadOptions load{};
  std::vector<std::string> filters{};
  std::string preset{};
  std::vector<std::string> tags{};
  std::vector<std::string> machines{};
  std::optional<double> max_gflop{};
  bool fit = false;
  int shard_index = 0;  ///< From 1. Both are 0 without `--shard`.
  int shard_count = 0;
};

struct HistoryOptions {
  std::string file{};  ///< Empty for the default.
  bool disabled = false;

  /// Empty if it is disabled. Throws Error if it is named as well.
  std::string path() const;
};

/// Of `check` and `bench`.
struct RunOptions {
  Invocation invocation{};
  CaseOptions cases{};
  Settings settings{};
  int slurm_shards = 0;
  std::string json{};
  HistoryOptions history{};
  bool resume = false;

  const char* command() const { return settings.timed ? "bench" : "check"; }
};

/// Of `compare` and `report`.
struct ComparisonOptions {
  std::string base{};
  std::string head{};
  std::optional<double> threshold_percent{};
  HistoryOptions history{};
};

}  // namespace kingpost::cli
