// What the command line asks for.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/commands/generate.h"
#include "harness/session.h"
#include "suites/load.h"

namespace kingpost::cli {

struct Options {
  std::string program = "kingpost";  ///< As it was typed.
  std::string command{};
  std::string action{};                  ///< The word after `records`.
  std::vector<std::string> arguments{};  ///< All of them but the program, as typed.

  std::vector<std::string> suites{};
  LoadOptions load{};
  std::vector<std::string> filters{};
  std::string preset{};
  std::vector<std::string> tags{};
  std::vector<std::string> machines{};
  std::optional<double> max_gflop{};
  int shard_index = 0;  ///< From 1. Both are 0 without `--shard`.
  int shard_count = 0;
  int slurm_shards = 0;

  std::vector<std::string> files{};  ///< What `merge` and `records` read.
  std::string records_folder{};
  GenerateRequest generate{};

  Settings settings{};
  std::string winners_file{};  ///< What `tune` adds to. Empty for the default file.
  std::map<std::string, std::vector<std::int64_t>> sweeps{};
  std::string json{};
  std::string history{};  ///< Empty for the default file.
  bool no_history = false;
  std::string base{};  ///< What `compare` and `report` read.
  std::string head{};
  std::optional<double> threshold_percent{};
  std::string report_format{};
  std::string report_file{};
  bool resume = false;
  bool explain = false;
  std::string library{};  ///< What `worker` serves.
};

/// Empty once it has answered `--help` or `--version`. Throws Error for bad usage.
std::optional<Options> parse_arguments(int argc, const char* const* argv);

}  // namespace kingpost::cli
