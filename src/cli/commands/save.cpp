// `kingpost save`, by which Python's `Results.save` gets the guards of `--json`.
#include <iostream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "cli/commands/commands.h"
#include "cli/output/path_clashes.h"
#include "history/json_reader.h"

namespace kingpost::cli {

int save_command(const Options& options) {
  std::stringstream document;
  document << std::cin.rdbuf();
  const bool is_results = read_json_outline(document.view()).contains("results");
  OutputFile(options.json, json_kind(is_results ? "check" : "tune")).write(document.view());
  return exit_ok;
}

}  // namespace kingpost::cli
