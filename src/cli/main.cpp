#include <exception>
#include <new>

#include "cli/commands/commands.h"
#include "cli/output/path_clashes.h"
#include "cli/terminal/terminal.h"

namespace kingpost::cli {
namespace {

int dispatch(const Options& options) {
  if (options.command == "worker") return serve_worker(options.library);
  reject_clashing_paths(options);
  if (options.command == "save") return save_command(options);
  if (options.command == "info") return info_command(options);
  if (options.command == "merge") return merge_command(options);
  if (options.command == "records") return records_command(options);
  if (options.command == "list") return list_command(options);
  if (options.command == "tune") return tune_command(options);
  if (options.command == "compare") return compare_command(options);
  if (options.command == "report") return report_command(options);
  if (options.command == "generate") return generate_command(options);
  return run_command(options);
}

}  // namespace
}  // namespace kingpost::cli

int main(int argc, char** argv) {
  using namespace kingpost::cli;
  kingpost::follow_parent();
  try {
    const std::optional<Options> options = parse_arguments(argc, argv);
    return options ? dispatch(*options) : exit_ok;
  } catch (const kingpost::Interrupted&) {
    return report_interruption();
  } catch (const std::bad_alloc&) {
    show_error("out of memory");
  } catch (const std::exception& error) {
    show_error(error.what());
  }
  return exit_bad_input;
}
