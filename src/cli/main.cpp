#include <exception>
#include <new>

#include "cli/arguments/help.h"
#include "cli/commands/commands.h"
#include "cli/exit_status.h"
#include "cli/terminal/terminal.h"
#include "harness/process/interrupt.h"

namespace kingpost::cli {
namespace {

constexpr std::string_view first_examples = R"(Examples:
  kingpost bench conv-transpose                    verify and time a built-in suite
  kingpost bench nkibench --against torch          compare with a rival library
  kingpost check iron --kernel mine.cpp            verify a kernel of your own
  kingpost bench --help                            the flags of one command
)";

int run_command_line(int argc, const char* const* argv) {
  Invocation invocation;
  if (argc > 0) invocation = {argv[0], {argv + 1, argv + argc}};

  FlagParser parser;
  Flags program = parser.flags();
  add_info_command(program);
  add_list_command(program);
  add_run_commands(program, invocation);
  add_profile_commands(program);
  add_tune_command(program);
  add_history_command(program);
  add_compare_command(program);
  add_report_command(program);
  add_merge_command(program, invocation);
  add_records_commands(program);
  add_generate_command(program);
  add_save_command(program);
  add_worker_command(program);
  program.footer([] { return measuring_footer(first_examples); });

  const Action action = parser.parse(argc, argv);
  return action ? action() : exit_ok;
}

}  // namespace
}  // namespace kingpost::cli

int main(int argc, char** argv) {
  using namespace kingpost::cli;
  kingpost::follow_parent();
  try {
    return run_command_line(argc, argv);
  } catch (const kingpost::Interrupted&) {
    return report_interruption();
  } catch (const std::bad_alloc&) {
    show_error("out of memory");
  } catch (const std::exception& error) {
    show_error(error.what());
  }
  return exit_bad_input;
}
