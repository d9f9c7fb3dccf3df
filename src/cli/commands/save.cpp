// `kingpost save`, by which Python's `Results.save` gets the guards of `--json`.
#include <iostream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "cli/commands/commands.h"
#include "cli/exit_status.h"
#include "cli/output/json_kinds.h"
#include "cli/output/path_clashes.h"
#include "history/json_reader.h"

namespace kingpost::cli {
namespace {

int save_command(const std::string& file) {
  reject_clashing_paths({json_path(file)});
  std::stringstream document;
  document << std::cin.rdbuf();
  const bool is_results = read_json_outline(document.view()).contains("results");
  OutputFile(file, is_results ? results_kind() : tuning_kind()).write(document.view());
  return exit_ok;
}

}  // namespace

void add_save_command(Flags& program) {
  Flags flags = program.hidden_command("save", "Copy the results on standard input to a file");
  flags.argument("FILE", "As for --json", flags.runs(save_command), true);
}

}  // namespace kingpost::cli
